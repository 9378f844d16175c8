import { splitDestination } from "../daemon/base/destination.js";
import { DaemonClient, type OutputAt } from "../daemon/client/client.js";
import { say } from "./output.js";

/** Undefined when the daemon does not answer at once. */
function listMachines(): Promise<OutputAt<"GET /v1/machines"> | undefined> {
  return new DaemonClient().call("GET /v1/machines", {}, { signal: AbortSignal.timeout(1000) }).catch(() => undefined);
}

/** `@all`, and each `@TAG` in use. */
export async function groupNames(): Promise<string[]> {
  const tags = (await listMachines())?.machines.flatMap(({ tags = [] }) => tags) ?? [];
  return ["all", ...new Set(tags)].map((tag) => `@${tag}`);
}

export async function machineNames(): Promise<string[]> {
  const list = await listMachines();
  return [...(list?.machines ?? []), ...(list?.guests ?? [])].map(({ name }) => name);
}

/** For `mesh atlas uptime`, typed as one would for ssh. */
export async function suggestCommandFor([destination = "", ...command]: string[]): Promise<void> {
  const typed = destination.replace(/\.mesh$/i, "");
  const word = splitDestination(typed).machine.toLowerCase();
  const name = (await machineNames()).find((known) => known.toLowerCase() === word);
  if (name === undefined) return;
  const line = [typed, ...command].map(quoted).join(" ");
  say(
    `${name} is a machine. ${command.length > 0 ? "To run that there: mesh exec" : "For a shell there: mesh shell"} ${line}`,
  );
}

function quoted(word: string): string {
  return /^[\p{L}\p{N}_/:.,=@+-]+$/u.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
