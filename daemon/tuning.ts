/** Node's settings for a daemon: a small heap, through which much data passes, and threads to spare. */
import { access } from "node:fs/promises";
import { setFlagsFromString } from "node:v8";

/** Node's own 4 threads would all be lost to 4 calls on a dead mount. platform/disk.ts shares these out. */
export const POOL_ENV = { UV_THREADPOOL_SIZE: "64" };

/** The pool takes its size at its first use, so call this before any other asynchronous call on a file. */
export async function startPool(): Promise<void> {
  Object.assign(process.env, POOL_ENV);
  await access(process.execPath).catch(() => undefined);
  delete process.env.UV_THREADPOOL_SIZE;
}

/** Call before the daemon's code is loaded. */
export function tuneMemory(): void {
  // Bulk data passes as short-lived buffers, which V8 counts against a limit that it sets from this small heap. At its
  // usual limit it runs a full collection for every 40 MB carried.
  setFlagsFromString("--heap-growing-percent=300");
  // The young generation would grow by 30 MB.
  setFlagsFromString("--semi-space-growth-factor=1");
}
