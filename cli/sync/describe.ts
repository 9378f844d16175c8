import { formatBytes, plural } from "../../daemon/base/text.js";
import type { Change, StartTransfer, Transfer } from "../../daemon/features/transfers/api.js";
import { describeFailures } from "../transfers.js";

export interface Style {
  /** The destination's name, where there are several. */
  machine?: string;
  isVerbose: boolean;
  isJson: boolean;
}

export function prefixOf({ machine }: Style): string {
  return machine === undefined ? "" : `${machine}: `;
}

export function describeChange({ action, path }: Change): string {
  return `${action.padEnd(10)} ${path}`;
}

/** Undefined for a sync that failed before it did anything. */
export function describeTotals(transfer: Transfer, { sync }: StartTransfer): string | undefined {
  const { status, files, unchanged, deleted = 0, bytesSent, durationMs } = transfer;
  if (status !== "done" && files + deleted === 0) return undefined;
  const tally = [plural(files, "file"), deleted > 0 && `${deleted} deleted`, unchanged > 0 && `${unchanged} unchanged`]
    .filter(Boolean)
    .join(", ");
  return sync?.dryRun
    ? `Would sync ${tally}. Nothing was changed.`
    : `Synced ${tally}; sent ${formatBytes(bytesSent)} in ${(durationMs / 1000).toFixed(1)} s.`;
}

export function describeProblems(transfer: Transfer, { sync, sourcePaths }: StartTransfer): string[] {
  const isWildcard = transfer.error?.code === "file_not_found" && /[*?]/.test(sourcePaths.join());
  const isHeldBack = sync?.delete && transfer.failureCount > 0 && transfer.deleted === 0;
  return [
    ...describeFailures(transfer, []),
    ...(isWildcard ? ["A sync expands no wildcard: name the folder itself."] : []),
    ...(isHeldBack ? ["Nothing was deleted."] : []),
  ];
}
