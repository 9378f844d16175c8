/**
 * Windows refuses to rename, write or delete a file while another program has it open. Virus scanners, indexers and editors
 * open files for a moment, so there the call is tried again.
 */
import { renameSync, type PathLike } from "node:fs";
import { rename } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf } from "../base/errors.js";

/** 2.5 s in all. */
const PAUSES_MS = [5, 10, 20, 40, 80, 160, 320, 620, 620, 625];

function isBusy(error: unknown): boolean {
  return process.platform === "win32" && ["EPERM", "EACCES", "EBUSY"].includes(errnoOf(error) ?? "");
}

export async function retryWhileBusy<T>(call: () => T | Promise<T>): Promise<T> {
  for (const pause of PAUSES_MS) {
    try {
      return await call();
    } catch (error) {
      if (!isBusy(error)) throw error;
    }
    await sleep(pause);
  }
  return call();
}

export function renameWithRetry(from: PathLike, to: PathLike): Promise<void> {
  return retryWhileBusy(() => rename(from, to));
}

export function renameWithRetrySync(from: PathLike, to: PathLike): void {
  for (const pause of PAUSES_MS) {
    try {
      return renameSync(from, to);
    } catch (error) {
      if (!isBusy(error)) throw error;
    }
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pause);
  }
  renameSync(from, to);
}
