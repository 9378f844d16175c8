import { randomBytes } from "node:crypto";
import { existsSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Several times what the lock, `daemon.json` and the first lines of the log take. */
const RESERVE_BYTES = 64 * 1024;

/**
 * Holds a little space, and gives it up when a start finds the disk full: the daemon may be the only way in for whoever
 * would clear that disk.
 */
export function keepReserve(home: string): void {
  const path = join(home, "reserve");
  try {
    const { bavail, bsize } = statfsSync(home);
    if (bavail * bsize < RESERVE_BYTES) rmSync(path, { force: true });
    // Random, since a file system that compresses would reserve nothing for zeros.
    else if (bavail * bsize > 3 * RESERVE_BYTES && !existsSync(path))
      writeFileSync(path, randomBytes(RESERVE_BYTES), { mode: 0o600 });
  } catch {
    // If the folder cannot be written at all, taking the lock says so.
  }
}
