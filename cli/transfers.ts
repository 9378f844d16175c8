/** What cp, mv and sync share. */
import { createInterface } from "node:readline";
import { MeshError } from "../daemon/base/errors.js";
import type { DaemonClient } from "../daemon/client/client.js";
import { onEach, selectMachines, type Selected } from "../daemon/client/many.js";
import type { Change, StartTransfer, Transfer, TransferLine } from "../daemon/features/transfers/api.js";
import { summarize } from "./many.js";
import { report, say, warn } from "./output.js";
import { ProgressBar } from "./progress.js";
import { describeFailure } from "./wildcards.js";

/** Each takes a thread at its source, and more at once would only share the same line. */
const TRANSFERS_AT_ONCE = 20;

interface EachTransfer {
  run(request: StartTransfer, machine: string): Promise<Transfer>;
  totalsOf(result: Transfer): string | false | undefined;
  failuresOf(result: Transfer): string[];
}

/** Runs `request` once for each machine that its destination stands for, and reports on all of them. */
export async function transferToEach(client: DaemonClient, request: StartTransfer, each: EachTransfer): Promise<void> {
  async function transferTo({ name, destination }: Selected): Promise<Transfer> {
    const result = withOwnCopyDone(await each.run({ ...request, destMachine: destination }, name));
    const failures = result.failureCount > 1 ? each.failuresOf(result) : [];
    say(...[each.totalsOf(result), ...failures].map((line) => line && `${name}: ${line}`));
    if (result.status === "cancelled") throw new MeshError("transfer_failed", "The transfer was cancelled.");
    return result;
  }
  const results = await onEach(await selectMachines(client, request.destMachine), transferTo, TRANSFERS_AT_ONCE);
  report({ results }, () => {});
  summarize(results);
}

/** A group may hold the source's own machine, where the files are then already in their place. */
function withOwnCopyDone(transfer: Transfer): Transfer {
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
      if (report.warning && !latest?.warning) {
        bar.clear();
        warn([report.warning]);
      }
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

export function describeFailures({ status, failures, failureCount, error }: Transfer, remotePaths: string[]): string[] {
  const lines = failures.map((failure) => describeFailure(failure, remotePaths));
  if (failureCount > failures.length) lines.push(`And ${failureCount - failures.length} more.`);
  if (status === "cancelled") lines.push("The transfer was cancelled.");
  // With several failures the error only sums them up. With one it repeats that failure, which is printed once.
  if (error && !(error.code === "transfer_failed" && failureCount > 1)) lines.push(describeFailure(error, remotePaths));
  const suggestions = [...failures, ...(error ? [error] : [])].map(({ suggestion }) => suggestion);
  return [...new Set(lines.map((line) => `mesh: ${line}`)), ...new Set(suggestions)];
}
