/** A process as it is written down, to be found again by another. */
import { isOwnProcess, processStamp } from "./processes.js";

export interface ProcessId {
  pid: number;
  stamp: string;
  isSudo?: boolean;
}

export function identify(pid: number): ProcessId {
  return { pid, stamp: processStamp(pid) ?? "" };
}

/** False for a later process that has been given the same pid. */
export function isRunning(id: ProcessId | undefined): boolean {
  return id !== undefined && isOwnProcess(id.pid, id.stamp) && (process.platform === "linux" || isStillSame(id));
}

/** Where a stamp costs a subprocess, it is checked again only now and then. */
const checkedAt = new Map<string, number>();
const RECHECK_MS = 10_000;

function isStillSame({ pid, stamp }: ProcessId): boolean {
  const key = `${pid} ${stamp}`;
  if (performance.now() - (checkedAt.get(key) ?? -Infinity) < RECHECK_MS) return true;
  if (checkedAt.size > 1000) checkedAt.clear();
  return processStamp(pid) === stamp && Boolean(checkedAt.set(key, performance.now()));
}
