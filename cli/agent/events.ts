/** Printing a helper's events, stored or as they come. */
import { once } from "node:events";
import { MeshError } from "../../daemon/base/errors.js";
import { plural, printable } from "../../daemon/base/text.js";
import type { DaemonClient } from "../../daemon/client/client.js";
import type { Following } from "../../daemon/client/follow-helper.js";
import type { FollowEvents, HelperEvent, Turn } from "../../daemon/features/agents/api.js";
import { Outage } from "../outage.js";
import { print, printJson, say, write } from "../output.js";

const INTERRUPTED = 130;

export interface ReadOptions extends Partial<Pick<FollowEvents, "since" | "kinds">> {
  follow?: boolean;
  before?: number;
  limit?: number;
  turn?: string;
  json?: boolean;
}

/** Prints the answer on stdout and the rest on stderr, and returns the event that ended the turn. */
export async function followTurn(
  client: DaemonClient,
  machine: string,
  session: string,
  { turnId, since }: Turn,
  isQuiet: boolean,
): Promise<HelperEvent> {
  const printer = new Printer(say);
  process.once("SIGINT", () => {
    printer.finish();
    say(`The turn goes on. To stop it: mesh agent cancel ${machine} ${session}`);
    process.exit(INTERRUPTED);
  });
  const kinds: FollowEvents["kinds"] = isQuiet ? ["end"] : ["message", "thinking", "tool", "end"];
  for await (const event of await follow(client, { machine, session, since, turnId, kinds, wait: true })) {
    if (event.kind !== "end") await printer.show(event);
    else {
      printer.finish();
      const reason = event.status === "incomplete" ? ` (${event.stopReason})` : "";
      if (event.status !== "completed")
        say(`mesh: ${event.error?.message ?? `The turn was ${event.status}${reason}.`}`, event.error?.suggestion);
      return event;
    }
  }
  printer.finish();
  throw new MeshError("turn_interrupted", "The turn's end is not among its events.", {
    suggestion: `See how it went with: mesh agent status ${machine} ${session}`,
  });
}

export async function readEvents(
  client: DaemonClient,
  machine: string,
  session: string,
  options: ReadOptions,
): Promise<void> {
  const { before, limit, kinds, turn: turnId, json } = options;
  const printer = new Printer(print);
  const read = (query: { since?: number; before?: number; limit?: number }) =>
    client.call("GET /v1/agents/:session/events", { session, kinds, turnId, ...query }, { machine });

  const isOnePage = !options.follow && (json || (before ?? limit) !== undefined);
  const page = await read({ since: options.since, before, limit: isOnePage ? limit : 1 });
  if (isOnePage && json) return printJson(page);
  say(
    page.droppedEvents > (options.since ?? 0) &&
      `mesh: The first ${plural(page.droppedEvents, "event")} are no longer stored.`,
  );
  if (isOnePage) {
    for (const event of page.events) await printer.show(event);
    printer.finish();
    return say(
      page.hasMore &&
        `mesh: For more: ${before === undefined ? `--since ${page.nextSince}` : `--before ${page.nextBefore}`}`,
    );
  }
  // One stream, since a long record has more pages than a minute's allowance of calls.
  const query = { since: options.since ?? 0, kinds, turnId, wait: options.follow ?? false };
  for await (const event of await follow(client, { machine, session, ...query })) {
    if (json) printJson(event, 0);
    else await printer.show(event);
  }
  printer.finish();
}

async function follow(client: DaemonClient, following: Following): Promise<AsyncGenerator<HelperEvent>> {
  const { followHelper } = await import("../../daemon/client/follow-helper.js");
  const outage = new Outage(following.machine, (cause) => say(`mesh: ${cause}. Still trying.`));
  return followHelper(client, { ...following, outage });
}

/** Joins the pieces of text that events hold. */
class Printer {
  /** What the unfinished line belongs to, and where it is going. */
  #open: { kind: string; stream: NodeJS.WriteStream } | undefined;

  /** `aside` takes all but the helper's own words. */
  constructor(private readonly aside: typeof print) {}

  async show(event: HelperEvent): Promise<void> {
    const { kind, text = "" } = event;
    const margin = kind === "message" ? "" : kind === "prompt" ? "> " : kind === "thinking" ? "~ " : undefined;
    if (margin === undefined || kind !== this.#open?.kind) this.finish();
    if (margin === undefined) return this.aside(...describeEvent(event));
    const stream = kind === "message" || this.aside === print ? process.stdout : process.stderr;
    for (const line of text.match(/[^\n]*\n|[^\n]+/g) ?? []) {
      const isFull = !write(stream, (this.#open ? "" : margin) + line.replace(/[^\t\n]+/g, printable));
      this.#open = line.endsWith("\n") ? undefined : { kind, stream };
      if (isFull) await once(stream, "drain");
    }
  }

  finish(): void {
    if (this.#open) write(this.#open.stream, "\n");
    this.#open = undefined;
  }
}

function describeEvent({ kind, turnId, text, name, status, stopReason, error, usage }: HelperEvent): string[] {
  if (kind === "tool") return [`[tool ${status}: ${name}${text && text !== name ? `, ${text}` : ""}]`];
  if (kind === "stats") return usage ? [`[${usage.inputTokens} tokens in, ${usage.outputTokens} out]`] : [];
  if (kind !== "end") return [`[${text ?? kind}]`];
  const why = error?.message ?? (status === "incomplete" ? stopReason : undefined);
  return [`[${turnId} ${status}${why ? `: ${why}` : ""}]`];
}
