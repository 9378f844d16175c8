import { once } from "node:events";
import type { Writable } from "node:stream";
import { onAbort } from "../../../base/async.js";
import type { WatchLine } from "../api.js";
import type { RunningTransfer } from "./transfer.js";

const REPORT_MS = 200;

export function lineOf(report: WatchLine): string {
  return `${JSON.stringify(report)}\n`;
}

/** Writes a transfer's progress and changes to `client` until it has ended. Aborting `signal` cancels it. */
export async function reportUntilEnded(
  transfer: RunningTransfer,
  client: Writable,
  signal: AbortSignal,
): Promise<void> {
  const withdraw = onAbort(signal, () => void transfer.cancel());
  transfer.changes.listener = async (changed) => {
    if (!client.write(lineOf({ changed }))) await once(client, "drain", { signal });
  };
  const reporter = setInterval(() => {
    if (!client.writableNeedDrain) client.write(lineOf(transfer.describe()));
  }, REPORT_MS);
  await transfer.ended;
  clearInterval(reporter);
  withdraw();
}
