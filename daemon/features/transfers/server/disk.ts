/**
 * The calls of `node:fs` that a transfer's thread may make, each kept inside the folder of the guest that the thread
 * works for. An import rule keeps the rest of the thread's code from `node:fs`, so a new call has to be added here.
 */
import * as fs from "node:fs";
import { errnoOf, orUndefined } from "../../../base/errors.js";
import { renameWithRetrySync as rename } from "../../../platform/busy-files.js";
import { confined, confinedSync, refuseSetId, type Reach, type SystemPath } from "../../../platform/confinement.js";
import { mayHaveAttributes as hasAttributes } from "../../../platform/has-attributes.js";
import { replaceContent as replace } from "../../../platform/replace-content.js";

// These take a descriptor, or nothing.
export { closeSync, constants, fchmodSync, fstatSync, fsync, fsyncSync } from "node:fs";
export { ftruncateSync, futimesSync, readSync, writeSync, type Dir, type FSWatcher, type Stats } from "node:fs";
export const readFileSync: (fd: number) => Buffer = fs.readFileSync;

let folder: string | undefined;

/** A thread serves one transfer at a time. */
export function confineTo(callersFolder: string | undefined): void {
  folder = callersFolder;
}

/** Whether it is a guest's own folder, above which nothing can be seen. */
export function isTopFolder(path: SystemPath): boolean {
  return folder !== undefined && Buffer.from(path).equals(Buffer.from(folder));
}

/** For a call whose first argument is its only path. */
function wrap<Call extends (path: never, ...rest: never[]) => unknown>(reach: Reach, call: Call): Call {
  const wrapped = (path: SystemPath, ...rest: never[]): unknown =>
    confinedSync(folder, reach, path, (safe) => call(safe as never, ...rest));
  return wrapped as unknown as Call;
}

function wrapStat(reach: Reach, call: fs.StatSyncFn): fs.StatSyncFn {
  const stat = wrap(reach, call);
  return ((path: SystemPath, options?: fs.StatSyncOptions) => {
    try {
      return stat(path, options);
    } catch (error) {
      if (errnoOf(error) === "ENOENT" && options?.throwIfNoEntry === false) return undefined;
      throw error;
    }
  }) as fs.StatSyncFn;
}

function between(call: (from: SystemPath, to: SystemPath) => void): typeof call {
  return (from, to) =>
    confinedSync(folder, "entry", from, (source) => confinedSync(folder, "entry", to, (dest) => call(source, dest)));
}

export const lstatSync = wrapStat("entry", fs.lstatSync);
export const lutimesSync = wrap("entry", fs.lutimesSync);
export const mayHaveAttributes = wrap("entry", hasAttributes);
export const mkdirSync: (path: SystemPath, mode: number) => void = wrap("entry", fs.mkdirSync);
export const readlinkSync = wrap("entry", fs.readlinkSync);
export const rmdirSync: (path: SystemPath) => void = wrap("entry", fs.rmdirSync);
export const unlinkSync = wrap("entry", fs.unlinkSync);
export const linkSync = between(fs.linkSync);
export const renameWithRetrySync = between(rename);

export const accessSync = wrap("target", fs.accessSync);
export const chmodSync = wrap("target", fs.chmodSync);
export const opendirSync = wrap("target", fs.opendirSync);
export const readdirSync = wrap("target", fs.readdirSync);
export const realpathSync = wrap("target", fs.realpathSync.native);
export const statSync = wrapStat("target", fs.statSync);
export const utimesSync = wrap("target", fs.utimesSync);
export const watch = wrap("target", fs.watch);

export function existsSync(path: SystemPath): boolean {
  return orUndefined(() => confinedSync(folder, "target", path, fs.existsSync)) ?? false;
}

/** For a guest, flags that are a number never follow a link. "wx+" refuses whatever has the name. */
export function openSync(path: SystemPath, flags: number | "wx+" | "r+" | "r", mode?: number): number {
  const reach = flags === "r" || flags === "r+" ? "target" : "entry";
  const safeFlags = typeof flags === "number" && folder !== undefined ? flags | fs.constants.O_NOFOLLOW : flags;
  return confinedSync(folder, reach, path, (safe) => fs.openSync(safe, safeFlags, mode));
}

export function writeFileSync(path: SystemPath, content: string, options: { flag: "wx" }): void {
  confinedSync(folder, "entry", path, (safe) => fs.writeFileSync(safe, content, options));
}

export function symlinkSync(text: SystemPath, path: SystemPath): void {
  confinedSync(folder, "entry", path, (safe) => fs.symlinkSync(text, safe));
}

export function replaceContent(draft: SystemPath, path: SystemPath): Promise<void> {
  const top = folder;
  return confined(top, "entry", draft, (from) =>
    confined(top, "entry", path, (to) => replace(from, to, (old) => refuseSetId(top, old, path))),
  );
}
