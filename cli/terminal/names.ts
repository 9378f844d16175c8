/** Finds the terminal that a person means. */
import { MeshError } from "../../daemon/base/errors.js";
import type { DaemonClient } from "../../daemon/client/client.js";
import type { Terminal } from "../../daemon/features/terminals/api.js";
import { TERMINAL_ID } from "../../daemon/features/terminals/frames.js";

/** As for a machine: any shorter, and a mistyped name such as "db" could close a terminal by its id. */
const MIN_ID_PREFIX = 4;

type Found = Terminal & { machine: string };

/** Release 0.3.0 has no names, so there the title serves. */
export function nameOf({ name, title }: Terminal): string | null {
  return name === undefined ? title : name;
}

/** The id that an id, its start, a name, a title or `MACHINE:` and one of those stands for. */
export async function findTerminal(client: DaemonClient, typed: string): Promise<string> {
  if (TERMINAL_ID.test(typed)) return typed;
  const [, machine, word = ""] = /^(?:([^:]+):)?(.*)$/s.exec(typed) ?? [];
  const { sessions, unreachable } = await listTerminals(client, machine);
  const [found, ...others] = bestMatches(sessions, word);
  if (found && others.length === 0) return found.id;
  if (found) {
    const choices = [found, ...others].map(({ id, machine }) => `${id} on ${machine}`).join(", ");
    throw new MeshError("invalid_argument", `"${typed}" fits more than one terminal: ${choices}.`, {
      suggestion: "Give MACHINE:NAME, or more of its id.",
    });
  }
  const unasked = unreachable.length > 0 ? ` Could not ask: ${unreachable.join(", ")}.` : "";
  throw new MeshError("not_found", `No terminal is known as "${typed}".${unasked}`, {
    suggestion: `Give a name from mesh terminal ls, or the first ${MIN_ID_PREFIX} or more characters of an id.`,
  });
}

export async function listTerminals(
  client: DaemonClient,
  machine: string | undefined,
): Promise<{ sessions: Found[]; unreachable: string[] }> {
  if (machine === undefined) return client.call("GET /v1/sessions", { all: true });
  const { id, name } = await client.call("GET /v1/machines/:machine", { machine });
  const { sessions } = await client.call("GET /v1/terminals", {}, { machine: id });
  // An id that names another machine would send our keystrokes there.
  const own = sessions.filter((session) => id.startsWith(session.id.slice(0, 12)));
  return { sessions: own.map((session) => ({ ...session, machine: name })), unreachable: [] };
}

/** `all` has the newest first. A name is used again once its terminal has ended, so a running one comes first. */
function bestMatches(all: Found[], word: string): Found[] {
  const named = all.filter((terminal) => nameOf(terminal) === word);
  const running = named.filter(({ status }) => status === "running");
  if (running.length > 0) return running;
  if (named.length > 0) return named.filter((one) => one === named.find(({ machine }) => machine === one.machine));
  const isStartOf = (id: string): boolean => word.length >= MIN_ID_PREFIX && id.startsWith(word.toLowerCase());
  // Every id on one machine has the same first half, so the second is worth typing alone.
  return all.filter(({ id, title }) => title === word || isStartOf(id) || isStartOf(id.slice(13)));
}

/** What Tab offers for a terminal: of each, the shortest form that fits what is typed. */
export async function terminalCandidates(client: DaemonClient, current: string): Promise<string[]> {
  const all = await listForTab(client);
  return all.flatMap((terminal) => {
    const { id, machine } = terminal;
    const name = plainNameOf(terminal);
    const isEnough = name !== undefined && bestMatches(all, name).every((other) => other.machine === machine);
    const forms = [isEnough && name, name !== undefined && `${machine}:${name}`, id];
    return forms.find((form) => form && form.startsWith(current)) || [];
  });
}

export async function terminalNames(client: DaemonClient): Promise<string[]> {
  return (await listForTab(client)).flatMap((terminal) => plainNameOf(terminal) ?? []);
}

/** Empty when the machines do not answer at once. */
async function listForTab(client: DaemonClient): Promise<Found[]> {
  const signal = AbortSignal.timeout(2000);
  return (await client.call("GET /v1/sessions", { all: true }, { signal }).catch(() => undefined))?.sessions ?? [];
}

/** A title may hold characters that the shell would act on. */
function plainNameOf(terminal: Terminal): string | undefined {
  return /^[\p{L}\p{M}\p{N}._-]+$/u.exec(nameOf(terminal) ?? "")?.[0];
}
