/** Gives a finished partial file its final name. */
import { errnoOf, MeshError } from "../../../../base/errors.js";
import { attempt } from "../../../../state/notes.js";
import type { Entry, FileEntry } from "../../messages.js";
import { bytesOf, raw, shown } from "../../protocol.js";
import {
  chmodSync,
  linkSync,
  lstatSync,
  lutimesSync,
  mayHaveAttributes,
  readlinkSync,
  renameWithRetrySync,
  replaceContent,
  symlinkSync,
  unlinkSync,
  writeFileSync,
  type Stats,
} from "../disk.js";
import { borrowPartialPath, partialPath } from "./partials.js";

type LinkEntry = Extract<Entry, { kind: "link" }>;

/**
 * What an entry needs. `inFailedFolder` has already been reported, with its folder.
 * `compare` is for a file of the same size and time as the one in its place, which may or may not be the same.
 * `deferred` is left for the next pass of a sync.
 */
export type Plan =
  | { action: "receive" | "compare" | "made"; path: string; isNew: boolean }
  | { action: "entered"; path: string }
  | { action: "unchanged" | "inFailedFolder" | "deferred" }
  | { action: "close"; path: string; finish: () => void };

/** Set-user and set-group bits are dropped: they would lend this user's rights to a peer's program. */
const KEPT_MODE_BITS = 0o1777;
const STICKY = 0o1000;

/** A script that is edited on Windows stays executable at `path`. */
function sourceMode({ mode, hasNoExecuteBits }: FileEntry, path: string): number {
  const old = hasNoExecuteBits && lstatSync(raw(path), { throwIfNoEntry: false });
  return old && old.isFile() ? mode | (old.mode & 0o111) : mode;
}

/** The source's mode. Over an `old` file it lets nobody but the owner newly read or write, as cp would not either. */
export function fileMode(entry: FileEntry, path: string, old: Stats | undefined): number {
  const mode = sourceMode(entry, path);
  if (!old?.isFile()) return mode & KEPT_MODE_BITS;
  const executeForReaders = (old.mode & 0o044) >> 2;
  return mode & KEPT_MODE_BITS & (old.mode | STICKY | 0o700 | executeForReaders);
}

/** The source's mode. Over an `old` folder it gives nobody but the owner a new right. */
export function folderMode(mode: number, old: Stats | undefined): number {
  return (old ? (mode & (old.mode | 0o7700)) | (old.mode & STICKY) : mode) & 0o7777;
}

/** Makes `partial` with `create`, which must refuse to follow or replace anything there. */
export function createFresh<T>(partial: Buffer, create: () => T): T {
  try {
    return create();
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") throw error;
    unlinkSync(partial);
    return create();
  }
}

export function alreadyThere(path: string): MeshError {
  return new MeshError("file_exists", `${shown(path)} already exists.`);
}

/** Node reads a negative number as "now", but takes a date. */
export function secondsOf(mtimeMs: number): number | Date {
  return mtimeMs < 0 ? new Date(mtimeMs) : mtimeMs / 1000;
}

export function place(partial: Buffer, path: string, overwrite: boolean): void {
  if (overwrite) return renameWithRetrySync(partial, raw(path));
  // Unlike a rename, a link fails if the name has been taken meanwhile.
  if (!lstatSync(partial).isSymbolicLink() && attempt(() => linkSync(partial, raw(path)))) return unlinkSync(partial);
  if (lstatSync(raw(path), { throwIfNoEntry: false })) throw alreadyThere(path);
  renameWithRetrySync(partial, raw(path));
}

/** A crash between the link and the unlink in `place` leaves the partial as a second name of the file at `path`. */
export function removeLinkedPartial(path: string): void {
  const placed = lstatSync(raw(path));
  if (placed.nlink < 2) return;
  const { partial: small, release } = borrowPartialPath(path);
  for (const partial of [small, raw(partialPath(path))])
    attempt(() => lstatSync(partial, { throwIfNoEntry: false })?.ino === placed.ino && unlinkSync(partial));
  release();
}

export function placeLink(entry: LinkEntry, path: string, mayReplace: boolean): void {
  const { partial, release } = borrowPartialPath(path);
  try {
    createFresh(partial, () => symlinkSync(bytesOf(entry.target), partial));
    attempt(() => lutimesSync(partial, Date.now() / 1000, secondsOf(entry.mtimeMs)));
    place(partial, path, mayReplace);
  } catch (error) {
    attempt(() => unlinkSync(partial));
    throw error;
  } finally {
    release();
  }
}

export function isUnchanged(entry: FileEntry | LinkEntry, path: string, existing: Stats): boolean {
  if (entry.kind === "link") return existing.isSymbolicLink() && readlinkSync(raw(path), "latin1") === entry.target;
  return existing.isFile() && existing.size === entry.size && isSameTime(existing.mtimeMs, entry.mtimeMs);
}

/** Times are set to the microsecond. */
export function isSameTime(oneMs: number, otherMs: number): boolean {
  return Math.abs(oneMs - otherMs) < 0.01;
}

/**
 * Whether a rename would lose something that cp, which writes in place, keeps of the file at `path`: its owner, its
 * ACL, its attributes or its other names. `old` describes it, and `made` the file that would take its place.
 */
export function renameLosesMetadata(path: string, old: Stats, partial: Buffer, made: Stats): boolean {
  if (old.uid !== made.uid || old.gid !== made.gid || old.nlink > 1) return true;
  // A new file inherits its folder's default ACL.
  return mayHaveAttributes(raw(path)) || mayHaveAttributes(partial);
}

/** Gives the file at `path` the partial's content and the source's time. Its owner and permissions are kept. */
export async function placeContent(partial: Buffer, path: string, { mtimeMs }: FileEntry): Promise<void> {
  chmodSync(partial, 0o600);
  await replaceContent(partial, raw(path));
  // Only its owner may set a file's time.
  attempt(() => lutimesSync(raw(path), Date.now() / 1000, secondsOf(mtimeMs)));
}

/** For a file whose content is already the source's. Its mode changes only where a new copy would have changed it. */
export function refreshMode(path: string, entry: FileEntry): void {
  // The sender may have put a link there since the file was read, and chmod would follow it.
  const old = lstatSync(raw(path));
  const mode = fileMode(entry, path, old);
  if (!old.isFile() || (old.mode & KEPT_MODE_BITS) === mode) return;
  const { partial, release } = borrowPartialPath(path);
  attempt(() => {
    createFresh(partial, () => writeFileSync(partial, "", { flag: "wx" }));
    if (renameLosesMetadata(path, old, partial, lstatSync(partial))) return;
    unlinkSync(partial);
    if (!isMountPoint(path, partial)) chmodSync(raw(path), mode);
  });
  attempt(() => unlinkSync(partial));
  release();
}

/** A bind mount may have the same device number, but no link can cross it. `spare` is a free name in the same folder. */
function isMountPoint(path: string, spare: Buffer): boolean {
  try {
    linkSync(raw(path), spare);
    return false;
  } catch (error) {
    return errnoOf(error) === "EXDEV";
  }
}
