import { createInterface } from "node:readline";
import { InvalidArgumentError, type Command } from "commander";
import { MeshError } from "../../daemon/base/errors.js";
import { DaemonClient } from "../../daemon/client/client.js";
import type { AuditEntry } from "../../daemon/features/audit/api.js";
import { defineReport, parseCount, parseDuration } from "../arguments.js";
import { print, printJson, report, say } from "../output.js";

interface Options {
  machine?: string;
  client?: string;
  since?: string;
  until?: string;
  limit?: number;
  follow?: boolean;
  json?: boolean;
}

export function register(program: Command): void {
  defineReport(
    program,
    "audit [machine]",
    "show who did what on this machine",
    "mesh audit --machine laptop --since 2h -f",
  )
    .option("--machine <machine>", "only what this machine did")
    .option("--client <name>", "only what came through cli, ssh, web, rest, mcp or mcp:NAME")
    .option("--since <time>", "a length of time ago (2h) or a date (2026-12-25T09:00)", parseTime)
    .option("--until <time>", "the same, for the end", parseTime)
    .option("-n, --limit <count>", "the newest entries to show (default: 200)", parseCount)
    .option("-f, --follow", "go on printing new entries")
    .action(async (named: string | undefined, { machine = named, follow, json, ...filter }: Options) => {
      const client = new DaemonClient();
      const query = { machine, client: filter.client, since: filter.since, until: filter.until, limit: filter.limit };
      if (!follow) {
        return report(await client.call("GET /v1/audit", query), ({ entries, omitted }) => {
          say(
            omitted > 0 && `${omitted} older entries are left out; --limit shows more.`,
            entries.length === 0 && "No entries match.",
          );
          print(...entries.map(formatEntry));
        });
      }
      const input = await client.fetch("GET /v1/audit/follow", query);
      createInterface({ input })
        .on("error", () => {})
        .on("line", (line) =>
          json ? printJson(JSON.parse(line), 0) : print(formatEntry(JSON.parse(line) as AuditEntry)),
        );
      await new Promise((resolve) => input.on("error", resolve).on("close", resolve));
      throw new MeshError("daemon_not_running", "The daemon has stopped, so the trail is no longer being followed.");
    });
}

function parseTime(text: string): string {
  if (!/^\d{4}-/.test(text))
    return new Date(Date.now() - parseDuration(text.replace(/\s*ago$/, "")) * 1000).toISOString();
  // A bare date would otherwise be read as UTC, unlike a date with a time.
  const time = new Date(/^[\d-]+$/.test(text) ? `${text}T00:00` : text);
  if (Number.isNaN(time.getTime())) throw new InvalidArgumentError("Give a date as 2026-12-25 or 2026-12-25T09:00.");
  return time.toISOString();
}

function formatEntry({ time, machine, client, action, outcome, detail }: AuditEntry): string {
  const facts = Object.entries({ ...detail, client }).flatMap(([key, value]) =>
    value === null || value === undefined || key === "subjectId" ? [] : `${key}=${JSON.stringify(value)}`,
  );
  // Sweden's format is ISO's, in local time.
  return [new Date(time).toLocaleString("sv"), machine, action, outcome, ...facts].join("  ");
}
