/** The memory that a transfer's thread shares: with the main thread, and with the threads of other transfers. */
import { promisify } from "node:util";
import { workerData } from "node:worker_threads";
import { MeshError } from "../../../base/errors.js";
import { fsync, fsyncSync } from "./disk.js";

const NAME_SLOTS = 16_384;
/** Syncs that overlap share the disk's work, but each holds a thread of Node's pool, which others need too. */
const MAX_POOLED_SYNCS = 16;

export interface Shared {
  /** Not zero once this thread's transfer is over. */
  stop: Int32Array;
  /** Not zero for each temporary name that is in use. */
  names: Int32Array;
  /** How many syncs are in Node's pool. */
  syncs: Int32Array;
}

export function counters(length = 1): Int32Array {
  return new Int32Array(new SharedArrayBuffer(length * Int32Array.BYTES_PER_ELEMENT));
}

export function createShared(): Shared {
  return { stop: counters(), names: counters(NAME_SLOTS), syncs: counters() };
}

export const shared = (workerData as Shared | null) ?? createShared();

export function throwIfStopped(): void {
  if (Atomics.load(shared.stop, 0) !== 0) throw new MeshError("link_lost", "The transfer has stopped.");
}

/** The first number from `wanted` on that no thread is using. */
export function borrowName(wanted: number): { name: number; release: () => void } {
  let name = wanted;
  while (Atomics.compareExchange(shared.names, name % NAME_SLOTS, 0, 1) !== 0) name++;
  return { name, release: () => Atomics.store(shared.names, name % NAME_SLOTS, 0) };
}

/** Syncs in the background where there is room, and otherwise before it returns. */
export async function syncSoon(fd: number): Promise<void> {
  const hasRoom = Atomics.add(shared.syncs, 0, 1) < MAX_POOLED_SYNCS;
  if (!hasRoom) {
    Atomics.sub(shared.syncs, 0, 1);
    return fsyncSync(fd);
  }
  await promisify(fsync)(fd).finally(() => Atomics.sub(shared.syncs, 0, 1));
}
