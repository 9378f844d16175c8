/** Follows a path as the system does, a name at a time, so that each call is counted against the mount that it is on. */
import type { BigIntStats } from "node:fs";
import { lstat, readlink, realpath } from "node:fs/promises";
import { dirname, isAbsolute, join, parse, resolve, sep } from "node:path";
import { errnoOf, systemError } from "../base/errors.js";
import { fromBytes } from "./byte-paths.js";
import { isInside, outsideFolder } from "./confinement.js";
import { onDisk, onEntry, type DiskUser } from "./disk.js";

const MAX_LINKS = 40;

export interface Followed {
  /** With no link, `.` or `..` in it. Its last names need not exist. */
  path: string;
  /** Of each name in `path` that exists, from the top down. */
  trail: BigIntStats[];
  exists: boolean;
}

export interface FollowOptions {
  /** If false, a link at the end stays itself. */
  followLast?: boolean;
  /** The path given and the one returned are as `fromBytes` writes them. */
  keepsBytes?: boolean;
  caller?: DiskUser;
}

/** `absolute` must not have been normalised, which would cancel a `..` against a link before the link is followed. */
export async function followPath(absolute: string, options: FollowOptions = {}): Promise<Followed> {
  const followed = await walk(absolute, options);
  const folder = options.caller?.folder;
  if (folder !== undefined && !isInside(folder, followed.path)) throw outsideFolder(folder);
  return followed;
}

async function walk(
  absolute: string,
  { followLast = true, keepsBytes = false, caller }: FollowOptions,
): Promise<Followed> {
  let path = parse(absolute).root;
  let trail: BigIntStats[] = [];
  let links = 0;
  const remaining = namesOf(absolute);
  for (let name = remaining.pop(); name !== undefined; name = remaining.pop()) {
    if (trail.at(-1)?.isDirectory() === false) throw systemError("ENOTDIR", absolute);
    if (name === ".") continue;
    if (name === "..") {
      path = dirname(path);
      trail.pop();
      continue;
    }
    const next = join(path, name);
    const stats = await examine(next, caller).catch((error: unknown) => {
      // Nothing leads back out of a folder that is not there.
      if (errnoOf(error) !== "ENOENT" || remaining.includes("..")) throw error;
    });
    if (!stats)
      return { path: join(await canonicalCase(path, caller), name, ...remaining.reverse()), trail, exists: false };
    if (!stats.isSymbolicLink()) {
      path = next;
      trail.push(stats);
      continue;
    }
    if (!followLast && remaining.length === 0)
      return { path: join(await canonicalCase(path, caller), name), trail: [...trail, stats], exists: true };
    if (++links > MAX_LINKS) throw systemError("ELOOP", absolute);
    const bytes = await onEntry(next, (safe) => readlink(safe, "buffer"), { caller });
    const text = keepsBytes ? fromBytes(bytes) : bytes.toString();
    // Windows itself cancels `..` by text.
    const target = process.platform === "win32" ? resolve(path, text) : text;
    remaining.push(...namesOf(target));
    if (isAbsolute(target)) {
      path = parse(target).root;
      trail = [];
    }
  }
  return { path: await canonicalCase(path, caller), trail, exists: true };
}

/** A guest may pass through the folders above its own. Any other name is refused unseen, so it learns nothing of it. */
async function examine(path: string, caller: DiskUser | undefined): Promise<BigIntStats> {
  const folder = caller?.folder;
  if (folder === undefined || isInside(folder, path))
    return onEntry(path, (safe) => lstat(safe, { bigint: true }), { caller });
  if (!isInside(path, folder)) throw outsideFolder(folder);
  return onDisk(path, () => lstat(path, { bigint: true }), { caller });
}

/** `onDisk` for an absolute path that may have links in it. */
export async function onPath<T>(absolute: string, work: (real: string) => Promise<T>, caller?: DiskUser): Promise<T> {
  const { path } = await followPath(absolute, { caller });
  return onDisk(path, () => work(path), { caller });
}

/** Last name first. */
function namesOf(path: string): string[] {
  return path.slice(parse(path).root.length).split(sep).filter(Boolean).reverse();
}

/** With the letter case and the long names that are on the disk. */
async function canonicalCase(path: string, caller: DiskUser | undefined): Promise<string> {
  return process.platform === "linux" ? path : onDisk(path, () => realpath(path), { caller });
}
