/** Reads and prints audit trails: this machine's, or those of others. */
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { MeshError, tryParseJson } from "../daemon/base/errors.js";
import type { DaemonClient } from "../daemon/client/client.js";
import { onEach, type Selected } from "../daemon/client/many.js";
import type { AuditEntry, AuditFilter } from "../daemon/features/audit/api.js";
import { answered, summarize } from "./many.js";
import { print, printJson, report, say } from "./output.js";

interface Trail {
  entries: AuditEntry[];
  omitted: number;
}

export function printTrail({ entries, omitted }: Trail): void {
  say(
    omitted > 0 && `${omitted} older entries are left out; --limit shows more.`,
    entries.length === 0 && "No entries match.",
  );
  for (const entry of entries) print(formatEntry(entry));
}

/** Merges the trails by time. One machine's failure does not hide the entries of the others. */
export async function showTrails(client: DaemonClient, machines: Selected[], filter: AuditFilter): Promise<void> {
  const results = await onEach(machines, ({ destination: machine }) =>
    client.call("GET /v1/audit/entries", filter, { machine }),
  );
  if (results.length === 1 && results[0]?.error) throw results[0].error;
  const trails = answered<Trail>(results);
  const entries = trails.flatMap(({ machine, entries: own }) => own.map((entry) => ({ ...entry, on: machine })));
  entries.sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const omitted = trails.reduce((sum, trail) => sum + trail.omitted, 0);
  const failures = results.flatMap(({ machine, error }) => (error ? { machine, error } : []));
  report({ entries, omitted, failures }, printTrail);
  if (failures.length > 0) summarize(results);
}

/** Goes on until every trail has ended, and says so as each does. */
export async function followTrails(
  client: DaemonClient,
  machines: Selected[],
  filter: AuditFilter,
  isJson: boolean,
): Promise<void> {
  const { AuditEntry: Entry } = await import("../daemon/features/audit/api.js");
  const follow = async ({ name, destination: machine }: Selected): Promise<never> => {
    const input = await client.fetch("GET /v1/audit/entries/follow", filter, { machine });
    await printEntries(input, isJson, (json) => {
      const entry = Entry.safeParse(json).data;
      return entry && { ...entry, on: name };
    });
    throw new MeshError("link_lost", `Lost contact with ${name}, so its trail is no longer being followed.`);
  };
  const stop = (error: unknown): void => say(`mesh: ${MeshError.from(error).message}`);
  await Promise.all(machines.map((machine) => (machines.length > 1 ? follow(machine).catch(stop) : follow(machine))));
  process.exitCode = 1;
}

/** Prints each line of `input` that `read` accepts, until the input ends. */
export async function printEntries(
  input: Readable,
  isJson: boolean,
  read: (json: unknown) => AuditEntry | undefined,
): Promise<void> {
  createInterface({ input })
    .on("error", () => {})
    .on("line", (line) => {
      const entry = read(tryParseJson(line));
      if (entry && isJson) printJson(entry, 0);
      else if (entry) print(formatEntry(entry));
    });
  await new Promise((resolve) => input.on("error", resolve).on("close", resolve));
}

function formatEntry({ time, machine, on, client, action, outcome, detail }: AuditEntry): string {
  const facts = Object.entries({ ...detail, client }).flatMap(([key, value]) =>
    value === null || value === undefined || key === "subjectId" ? [] : `${key}=${JSON.stringify(value)}`,
  );
  // Sweden's format is ISO's, in local time.
  return [new Date(time).toLocaleString("sv"), on ? `${machine} on ${on}` : machine, action, outcome, ...facts].join(
    "  ",
  );
}
