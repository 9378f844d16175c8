import { text as readAll } from "node:stream/consumers";
import { InvalidArgumentError, Option, type Command } from "commander";
import { DaemonClient, type InputAt } from "../../daemon/client/client.js";
import type { Helper, HelperSummary, OpenHelper } from "../../daemon/features/agents/api.js";
import { AGENT_LIMITS, EVENT_KINDS, HELPER_STATES } from "../../daemon/features/agents/limits.js";
import { followTurn, readEvents, type ReadOptions } from "../agent/events.js";
import { helperId } from "../agent/names.js";
import { registerSettings } from "../agent/settings.js";
import { describeTurn, printCapabilities, printHelper, printHelpers } from "../agent/views.js";
import { collect, define, defineReport, parseCount, parseDuration, parseList } from "../arguments.js";
import { print, printJson, report, say, warn } from "../output.js";

const HELPER = "agent-5e0c91d2ab34";

interface OpenOptions extends Pick<
  OpenHelper,
  "mode" | "model" | "name" | "storeThinking" | "allowUnverified" | "fork"
> {
  tools?: "none" | "all";
  tag?: string[];
  idleTimeout?: number;
  providerSession?: string;
}

type SendOptions = { wait: boolean; steer?: boolean; timeout?: number; json?: boolean };
type CloseOptions = { all?: boolean; detach?: boolean; purge?: boolean };

type ListOptions = Pick<InputAt<"GET /v1/agents">, "provider" | "state" | "limit"> & {
  tag?: string[];
  orphans?: boolean;
};

// Loaded late, so that help and completion do not wait for the schemas.
const schemas = async () => ({
  ...(await import("../../daemon/features/agents/api.js")),
  ...(await import("../../daemon/base/validate.js")),
});

export function register(program: Command): void {
  const client = new DaemonClient();
  const agent = define(
    program,
    "agent",
    "give work to a coding agent on any machine",
    "mesh agent open --tools all atlas claude work/site",
  );

  defineReport(
    agent,
    "capabilities <machine>",
    "show a machine's providers, modes and folders",
    "mesh agent capabilities atlas",
  )
    .option("--provider <name>", "only this one")
    .option("--no-probe", "do not start providers to ask them")
    .option("--refresh", "ask them again")
    .action(async (machine: string, { provider, probe, refresh }: InputAt<"GET /v1/agents/capabilities">) =>
      report(
        await client.call("GET /v1/agents/capabilities", { provider, probe, refresh }, { machine }),
        printCapabilities,
      ),
    );

  withOpenOptions(
    defineReport(
      agent,
      "open <machine> <provider> <workspace>",
      "start a helper in a folder there, and print its id",
      "mesh agent open --tools all --name docs atlas claude work/site",
    ),
  )
    .addOption(
      new Option("--mode <mode>", "on the machine itself (the default), or in Docker").choices(["host", "nested"]),
    )
    .option("--provider-session <id>", "go on from a session of the provider's own")
    .action((machine: string, provider: string, workspace: string, options: OpenOptions) =>
      open(client, machine, { provider, workspace }, options),
    );

  withOpenOptions(
    defineReport(
      agent,
      "resume <machine> <helper>",
      "restart a stopped helper, or reclaim an orphan",
      `mesh agent resume --tools all atlas ${HELPER}`,
    ),
  ).action(async (machine: string, helper: string, options: OpenOptions) =>
    open(client, machine, { resumeSession: await helperId(client, machine, helper, true) }, options),
  );

  defineReport(
    agent,
    "send <machine> <helper> <text...>",
    "give it a message (- for stdin), and follow the answer",
    `mesh agent send atlas ${HELPER} "Fix the failing test"`,
  )
    .option("--no-wait", "only start the turn, and print its id")
    .option("--steer", "add to the turn in progress")
    .option("--timeout <time>", "stop the turn after this long (default: 15m, at most 1h)", parseDuration)
    .action(async (machine: string, helper: string, words: string[], options: SendOptions) => {
      const session = await helperId(client, machine, helper);
      const text = words.join(" ") === "-" ? await readAll(process.stdin) : words.join(" ");
      const body = { text, steer: options.steer, timeoutMs: options.timeout && Math.ceil(options.timeout * 1000) };
      const sent = await client.call("POST /v1/agents/:session/messages", { session, ...body }, { machine });
      if (!options.wait) {
        return report(sent, ({ turn }) => {
          print(turn.turnId);
          say(`To follow it: mesh agent read -f --turn ${turn.turnId} ${machine} ${session}`);
        });
      }
      const end = await followTurn(client, machine, session, sent.turn, options.json ?? false);
      if (options.json) {
        const { turn } = await getHelper(client, machine, session);
        printJson({ ...sent, turn: turn?.turnId === sent.turn.turnId ? turn : { ...sent.turn, status: end.status } });
      }
      if (end.status !== "completed") process.exitCode = 1;
    });

  defineReport(agent, "ls <machine>", "list your helpers there, newest first", "mesh agent ls --orphans atlas")
    .option("--provider <name>", "only this provider's")
    .addOption(new Option("--state <state>", "only those in this state").choices(HELPER_STATES))
    .option("--tag <tag>", "only those with this tag; may be repeated", collect)
    .option("--orphans", "also detached ones that you could reclaim")
    .option("-n, --limit <count>", "how many (default: 20, at most 100)", parseCount)
    .action(async (machine: string, { provider, state, tag, orphans, limit }: ListOptions) => {
      const query = { provider, state, tags: tag, includeOrphaned: orphans, limit };
      const { HelperSummary, parseReply } = await schemas();
      report(await client.call("GET /v1/agents", query, { machine }), ({ sessions, omitted }) => {
        printHelpers(parseReply(HelperSummary.array(), sessions));
        say(omitted > 0 && `${omitted} older left out; see --limit.`);
      });
    });

  defineReport(
    agent,
    "status <machine> <helper>",
    "show its progress, token use, tool calls and failures",
    `mesh agent status atlas ${HELPER}`,
  ).action(async (machine: string, helper: string) =>
    report(await getHelper(client, machine, await helperId(client, machine, helper)), printHelper),
  );

  defineReport(
    agent,
    "read <machine> <helper>",
    "print what it was told, said and did",
    `mesh agent read -f atlas ${HELPER}`,
  )
    .option("-f, --follow", "go on until the helper stops, or the turn given ends")
    .option("--since <sequence>", "only events after this one", parseCount)
    .option("--before <sequence>", "only the last page before this one", parseCount)
    .option("-n, --limit <count>", "only one page, of at most this many events", parseCount)
    .option("--kinds <kinds>", `only these of ${EVENT_KINDS.join(", ")}`, parseKinds)
    .option("--turn <turn>", "only this turn's")
    .action(async (machine: string, helper: string, options: ReadOptions, self: Command) => {
      if (options.follow && (options.before ?? options.limit) !== undefined)
        self.error("error: --follow cannot be used with --before or --limit");
      return readEvents(client, machine, await helperId(client, machine, helper), options);
    });

  defineReport(
    agent,
    "cancel <machine> <helper>",
    "stop its turn, by force after 5 s",
    `mesh agent cancel atlas ${HELPER}`,
  )
    .option("--turn <turn>", "only if this is the turn in progress")
    .action(async (machine: string, helper: string, { turn: turnId }: { turn?: string }) => {
      const session = await helperId(client, machine, helper);
      report(await client.call("POST /v1/agents/:session/cancel", { session, turnId }, { machine }), ({ turn }) =>
        say(
          `${turn.turnId} ${describeTurn(turn)}.`,
          turn.forced && `Its provider had to be ended. To go on: mesh agent resume ${machine} ${session}`,
        ),
      );
    });

  defineReport(
    agent,
    "close <machine> [helpers...]",
    "stop helpers; they can be resumed for a week",
    `mesh agent close atlas ${HELPER}`,
  )
    .option("--all", "all of yours there, except those detached")
    .option("--detach", "let go of them, but leave them running")
    .option("--purge", "delete their records too")
    .action(async (machine: string, helpers: string[], { all, detach, purge }: CloseOptions, self: Command) => {
      if (helpers.length > 0 === Boolean(all))
        self.error(`error: name the helpers or give --all${all ? ", not both" : ""}`);
      const ids = await Promise.all(helpers.map((helper) => helperId(client, machine, helper)));
      const body = { sessionIds: all ? undefined : ids, all, detach, purge };
      const closed = await client.call("POST /v1/agents/close", body, { machine });
      report(closed, ({ sessions, notFound }) => {
        for (const { sessionId, outcome, confirmed } of sessions)
          say(`${sessionId} is ${outcome}${confirmed ? "" : ", but not all of it was seen to end"}.`);
        say(
          ...notFound.map((id) => `mesh: You have no helper ${id} there.`),
          sessions.length === 0 && "You have none there to close.",
        );
      });
      if (closed.notFound.length > 0 || closed.sessions.some(({ confirmed }) => !confirmed)) process.exitCode = 1;
    });

  registerSettings(agent, client);
}

function withOpenOptions(command: Command): Command {
  const tools = new Option("--tools <which>", "whether it may read, edit and run things (default: none)");
  return command
    .addOption(tools.choices(["none", "all"]))
    .option("--allow-unverified", "go ahead though --tools none is not known to hold for this release")
    .option("--model <model>", "in place of the provider's default")
    .option("--name <name>", "what to call it; commands take this in place of its id")
    .option("--tag <tag>", `may be repeated, up to ${AGENT_LIMITS.tags} times`, collect)
    .option("--store-thinking", "keep its thinking among the events")
    .option("--idle-timeout <time>", "once detached, close it after this long idle (default: 30m)", parseDuration)
    .option("--fork", "go on in a copy, and leave the original as it is");
}

async function open(client: DaemonClient, machine: string, what: OpenHelper, options: OpenOptions): Promise<void> {
  const { tools, tag, idleTimeout, providerSession, mode, model, name, storeThinking, allowUnverified, fork } = options;
  const body: OpenHelper = {
    ...what,
    mode,
    model,
    name,
    storeThinking,
    allowUnverified,
    fork,
    nativeTools: tools,
    tags: tag,
    idleTimeoutSecs: idleTimeout && Math.ceil(idleTimeout),
    resumeProviderSession: providerSession,
  };
  report(await client.call("POST /v1/agents", body, { machine }), (helper: HelperSummary) => {
    print(helper.sessionId);
    const how = helper.nativeTools === "all" ? "with its tools" : "without tools (--tools all gives them)";
    say(
      `${helper.provider} is ${helper.state} in ${helper.workspace}, ${how}.`,
      `To give it work: mesh agent send ${machine} ${helper.sessionId} TEXT`,
    );
    if (helper.unverified) warn(["this release may use tools all the same."]);
  });
}

async function getHelper(client: DaemonClient, machine: string, session: string): Promise<Helper> {
  const { Helper, parseReply } = await schemas();
  return parseReply(Helper, await client.call("GET /v1/agents/:session", { session }, { machine }));
}

function parseKinds(text: string): string[] {
  const kinds = parseList(text);
  if (kinds.every((kind) => EVENT_KINDS.some((known) => known === kind))) return kinds;
  throw new InvalidArgumentError(`Choose from ${EVENT_KINDS.join(", ")}.`);
}
