import { createInterface } from "node:readline";
import type { Command } from "commander";
import { MeshError } from "../../daemon/base/errors.js";
import { formatBytes, plural } from "../../daemon/base/text.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { isSelector, onEach, selectMachines, type Selected } from "../../daemon/client/many.js";
import type { Change, StartTransfer, Transfer, TransferLine } from "../../daemon/features/transfers/api.js";
import { collect, defineReport, reconnectOption } from "../arguments.js";
import { parseLocations } from "../locations.js";
import { summarize } from "../many.js";
import { report, say, warn } from "../output.js";
import { ProgressBar } from "../progress.js";
import { describeFailure, expandWildcards } from "../wildcards.js";

/** Each takes a thread at its source, and more at once would only share the same line. */
const TRANSFERS_AT_ONCE = 20;

interface Options {
  recursive?: boolean;
  archive?: boolean;
  exclude?: string[];
  clobber: boolean;
  reconnect?: number;
}

export function register(program: Command): void {
  for (const [name, summary, example] of [
    ["cp", "copy files between any two machines, as scp would", "mesh cp -r --exclude node_modules src atlas:work/"],
    ["mv", "move them, deleting only what has been verified", "mesh mv atlas:results.tar nas:archive/"],
  ] as const) {
    defineReport(program, `${name} <paths...>`, summary, example)
      .usage(`[options] [MACHINE:]SRC... [${name === "cp" ? "MACHINES" : "MACHINE"}:]DEST`)
      .option("-r, --recursive", name === "cp" ? "copy folders too" : "accepted; folders are always moved")
      .option("-a, --archive", "the same as -r")
      .option("-p, --preserve", "accepted; modes and times are always kept")
      .option("-v, --verbose", "accepted; progress and a summary are always shown")
      .option("--exclude <glob>", "leave out what matches; may be repeated", collect)
      .option("-n, --no-clobber", "replace nothing")
      .addOption(reconnectOption())
      .action(
        async (
          words: string[],
          { archive, recursive = archive, exclude, clobber, reconnect }: Options,
          self: Command,
        ) => {
          const client = new DaemonClient();
          const sources = await parseLocations(client, words);
          const dest = sources.pop();
          const [first] = sources;
          if (!dest || !first || words.includes(""))
            return self.error("error: give at least one source, and a destination");
          if (sources.some(({ machine }) => machine.toLowerCase() !== first.machine.toLowerCase())) {
            return self.error("error: the sources must all be on one machine");
          }
          const sourcePaths: string[] = [];
          for (const { machine, path } of sources) sourcePaths.push(...(await expandWildcards(client, machine, path)));
          const move = name === "mv";
          const ends = { sourceMachine: first.machine, sourcePaths, destMachine: dest.machine, destPath: dest.path };
          const request = {
            ...ends,
            recursive: recursive ?? move,
            move,
            overwrite: clobber,
            exclude,
            reconnectSec: reconnect,
          };
          const remotePaths = first.machine === "local" ? [] : sourcePaths;
          if (isSelector(dest.machine)) {
            if (move) return self.error("error: a move has one destination; for several, use mesh cp");
            return copyToMany(client, request, remotePaths);
          }
          const result = await runTransfer(client, request);
          report(result, () =>
            say(describeTotals(result, move ? "Moved" : "Copied"), ...describeFailures(result, remotePaths)),
          );
          if (result.status !== "done") process.exitCode = 1;
          else if (first.machine === "local") await warnOfMissingColon(client, words.at(-1) ?? "");
        },
      );
  }
}

async function copyToMany(client: DaemonClient, request: StartTransfer, remotePaths: string[]): Promise<void> {
  async function copyTo({ name, destination }: Selected): Promise<Transfer> {
    const result = withOwnCopyDone(await runTransfer(client, { ...request, destMachine: destination }));
    const failures = result.failureCount > 1 ? describeFailures(result, remotePaths) : [];
    say(...[describeTotals(result, "Copied"), ...failures].map((line) => line && `${name}: ${line}`));
    if (result.status === "cancelled") throw new MeshError("transfer_failed", "The transfer was cancelled.");
    return result;
  }
  const results = await onEach(await selectMachines(client, request.destMachine), copyTo, TRANSFERS_AT_ONCE);
  report({ results }, () => {});
  summarize(results);
}

/** A group may hold the source's own machine, where the files are then already in their place. */
export function withOwnCopyDone(transfer: Transfer): Transfer {
  const { failures, failureCount, error, unchanged } = transfer;
  const causes = failureCount > 0 ? failures : [error];
  if (causes.length < failureCount || !causes.every((cause) => cause?.details?.itself === "onto")) return transfer;
  const clean = { failures: [], failureCount: 0, error: null };
  return { ...transfer, ...clean, status: "done", unchanged: unchanged + causes.length };
}

export async function warnOfMissingColon(client: DaemonClient, dest: string): Promise<void> {
  if (/[:/\\]/.test(dest)) return;
  const list = await client.call("GET /v1/machines", {}).catch(() => undefined);
  if (list?.machines.some(({ name, isLocal }) => !isLocal && name.toLowerCase() === dest.toLowerCase()))
    warn([`That went to ./${dest} on this machine. For the machine ${dest}, add a colon: "${dest}:"`]);
}

export async function runTransfer(
  client: DaemonClient,
  body: StartTransfer,
  onChanged?: (changes: Change[]) => void,
): Promise<Transfer> {
  const response = await client.fetch("POST /v1/transfers/run", body);
  const bar = new ProgressBar();
  let latest: Transfer | undefined;
  const reports = createInterface(response).on("line", (line) => {
    const report = JSON.parse(line) as TransferLine;
    if ("changed" in report) {
      bar.clear();
      onChanged?.(report.changed);
    } else {
      latest = report;
      bar.show(latest);
    }
  });
  await new Promise((resolve) => reports.on("error", resolve).on("close", resolve));
  bar.clear();
  if (latest && latest.status !== "running") return latest;
  throw new MeshError("link_lost", "The daemon on this machine stopped during the transfer.", {
    suggestion: "Run mesh up, then the same command: only the rest will be sent.",
  });
}

function describeTotals({ status, files, unchanged, bytesSent, durationMs }: Transfer, verb: string): string | false {
  const tally = `${plural(files, "file")}${unchanged > 0 ? `, ${unchanged} unchanged` : ""}`;
  return (
    (status === "done" || files > 0) &&
    `${verb} ${tally}; sent ${formatBytes(bytesSent)} in ${(durationMs / 1000).toFixed(1)} s.`
  );
}

export function describeFailures({ status, failures, failureCount, error }: Transfer, remotePaths: string[]): string[] {
  const lines = failures.map((failure) => describeFailure(failure, remotePaths));
  if (failureCount > failures.length) lines.push(`And ${failureCount - failures.length} more.`);
  if (status === "cancelled") lines.push("The transfer was cancelled.");
  // With several failures the error only sums them up. With one it repeats that failure, which is printed once.
  if (error && !(error.code === "transfer_failed" && failureCount > 1)) lines.push(describeFailure(error, remotePaths));
  const suggestions = [...failures, ...(error ? [error] : [])].map(({ suggestion }) => suggestion);
  return [...new Set(lines.map((line) => `mesh: ${line}`)), ...new Set(suggestions)];
}
