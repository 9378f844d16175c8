/**
 * One daemon a folder. Locks are numbered files and only the highest counts. A stale one is never replaced in place:
 * its successor is created, which only one of several starting daemons can do.
 */
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { errnoOf, MeshError, messageOf, orUndefined } from "../base/errors.js";
import { processStamp } from "../platform/processes.js";
import { folderIdentity } from "./daemon-address.js";
import { readNote } from "./notes.js";

interface Holder {
  pid: number;
  stamp: string;
  folder: string;
}

/** The locks that this process has taken, by state folder. */
const held = new Map<string, { path: string; inode: bigint; folder: string }>();

/** Held until the process ends. */
export function acquireLock(home: string): Holder {
  const folder = join(home, "lock");
  const self = { pid: process.pid, stamp: processStamp(process.pid) ?? "", folder: folderIdentity(home) };
  const draft = join(folder, `draft-${process.pid}`);
  try {
    writeDraft(draft, self);
    for (;;) {
      const newest = newestLock(folder);
      const pid = liveHolder(home, newest);
      if (pid) throw new MeshError("already_running", `A mesh daemon (pid ${pid}) is already running in ${home}.`);
      const path = join(folder, String(newest + 1));
      if (!publish(draft, path) || newestLock(folder) !== newest + 1) continue;
      for (const number of lockNumbers(folder))
        if (number <= newest) fs.rmSync(join(folder, String(number)), { force: true });
      // The descriptor stays open, so that no later lock can be given the same inode. NTFS gives none out twice, and an
      // open file would keep its folder from being deleted there.
      if (process.platform !== "win32") fs.openSync(path, "r");
      held.set(home, { path, inode: fs.statSync(path, { bigint: true }).ino, folder: self.folder });
      return self;
    }
  } finally {
    if (fs.existsSync(draft)) fs.rmSync(draft);
  }
}

/** Whether the folder that this process locked was deleted, moved or replaced. What is there now may be another's. */
export function hasLostLock(home: string): boolean {
  const lock = held.get(home);
  if (!lock) return false;
  try {
    return fs.statSync(lock.path, { bigint: true }).ino !== lock.inode || folderIdentity(home) !== lock.folder;
  } catch (error) {
    // Any other failure may be transient, and this daemon may be the only way into its machine.
    return errnoOf(error) === "ENOENT" || errnoOf(error) === "ENOTDIR";
  }
}

/** Call before writing in the state folder. */
export function requireLock(home: string): void {
  if (hasLostLock(home))
    throw new MeshError("daemon_stopping", "The mesh daemon is stopping: its state folder was deleted or moved.");
}

function writeDraft(draft: string, self: Holder): void {
  try {
    try {
      // Not recursive, which would report a read-only or full disk as a missing folder.
      fs.mkdirSync(dirname(draft), { mode: 0o700 });
    } catch (error) {
      if (errnoOf(error) !== "EEXIST") throw error;
    }
    fs.writeFileSync(draft, JSON.stringify(self), { mode: 0o600 });
  } catch (error) {
    throw new MeshError("persist_failed", `Could not write the lock in ${dirname(draft)}: ${messageOf(error)}.`);
  }
}

/** The pid of the daemon that runs in this folder, ready or not. */
export function lockHolder(home: string): number | undefined {
  return liveHolder(home, newestLock(join(home, "lock")));
}

function publish(draft: string, path: string): boolean {
  try {
    fs.linkSync(draft, path);
    return true;
  } catch (error) {
    if (errnoOf(error) === "EEXIST") return false;
    // A file system without hard links: claim the name, then fill it.
    fs.writeFileSync(path, "", { flag: "wx" });
    fs.renameSync(draft, path);
    return true;
  }
}

function liveHolder(home: string, number: number): number | undefined {
  const holder = readNote<Holder>(join(home, "lock", String(number)));
  if (!holder || !Number.isInteger(holder.pid) || processStamp(holder.pid) !== holder.stamp) return undefined;
  return orUndefined(() => (holder.folder === folderIdentity(home) ? holder.pid : undefined));
}

function newestLock(folder: string): number {
  return Math.max(0, ...lockNumbers(folder));
}

function lockNumbers(folder: string): number[] {
  return (orUndefined(() => fs.readdirSync(folder)) ?? []).map(Number).filter(Number.isSafeInteger);
}
