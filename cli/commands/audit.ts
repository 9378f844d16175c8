import { InvalidArgumentError, type Command } from "commander";
import { MeshError } from "../../daemon/base/errors.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { selectMachines } from "../../daemon/client/many.js";
import type { AuditEntry, AuditFilter } from "../../daemon/features/audit/api.js";
import { defineReport, parseCount, parseDuration } from "../arguments.js";
import { followTrails, printEntries, printTrail, showTrails } from "../audit-trails.js";
import { report } from "../output.js";

interface Options extends AuditFilter {
  on?: string;
  outgoing?: boolean;
  follow?: boolean;
  json?: boolean;
}

const DAYS_AGO: Record<string, number> = { today: 0, yesterday: 1 };

export function register(program: Command): void {
  defineReport(
    program,
    "audit [machine]",
    "show who did what on this machine, or on others",
    "mesh audit --on @all --client mcp --since yesterday",
  )
    .option("--machine <machine>", "only what this machine did; with --outgoing, what was done to it")
    .option("--client <name>", "only what came through cli, ssh, web, rest, mcp or mcp:NAME")
    .option("--on <machines>", "read the trails of these machines: one, a,b, @TAG or @all")
    .option("--outgoing", "show what was done from here to other machines")
    .option("--since <time>", "a length of time ago (2h), today, yesterday or a date (2026-12-25T09:00)", parseTime)
    .option("--until <time>", "the same, for the end", parseTime)
    .option("-n, --limit <count>", "the newest entries to show of each trail (default: 200)", parseCount)
    .option("-f, --follow", "go on printing new entries")
    .action(async (named: string | undefined, { on, outgoing, follow, json = false, ...options }: Options) => {
      const client = new DaemonClient();
      const filter = { machine: named, ...options };
      const machines = on === undefined ? undefined : await selectMachines(client, on);
      if (machines && !outgoing)
        return follow ? followTrails(client, machines, filter, json) : showTrails(client, machines, filter);

      const query = { ...filter, outgoing, on: machines?.map(({ id }) => id) };
      if (!follow) return report(await client.call("GET /v1/audit", query), printTrail);
      await printEntries(await client.fetch("GET /v1/audit/follow", query), json, (entry) => entry as AuditEntry);
      throw new MeshError("daemon_not_running", "The daemon has stopped, so the trail is no longer being followed.");
    });
}

/** A day's name or date means its start, in local time. */
function parseTime(typed: string): string {
  const text = typed.trim();
  const word = text.toLowerCase();
  const now = new Date();
  if (word === "now") return now.toISOString();
  if (Object.hasOwn(DAYS_AGO, word))
    return new Date(now.getFullYear(), now.getMonth(), now.getDate() - (DAYS_AGO[word] ?? 0)).toISOString();
  if (/^[\d.]/.test(text) && !/^\d{4}-/.test(text))
    return new Date(now.getTime() - parseDuration(word.replace(/\s*ago$/, "")) * 1000).toISOString();
  // A bare date would otherwise be read as UTC, unlike a date with a time.
  const time = new Date(/^[\d-]+$/.test(text) ? `${text}T00:00` : text);
  if (/^\d{4}-/.test(text) && !Number.isNaN(time.getTime())) return time.toISOString();
  throw new InvalidArgumentError("Give a time as 2h, today, yesterday, 2026-12-25 or 2026-12-25T09:00.");
}
