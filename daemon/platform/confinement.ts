/**
 * Keeps system calls inside a guest's folder. Checking a path and then using it is not enough, since a link can be
 * swapped in between. So the folder that a call acts in is opened first, the kernel is asked where that descriptor is,
 * and the call is made through the descriptor, as /proc/self/fd/N/NAME. To these calls, nothing outside exists.
 *
 * Only Linux can do that. Elsewhere the path is only checked, so a guest there is never allowed to write.
 */
import { closeSync, existsSync, openSync, readlinkSync, type BigIntStats, type Stats } from "node:fs";
import { open } from "node:fs/promises";
import { basename, dirname, isAbsolute, relative, sep } from "node:path";
import { errnoOf, MeshError, systemError } from "../base/errors.js";

export type SystemPath = string | Buffer;

/**
 * What a call acts on.
 * - `entry`: a name in its folder. The call must not follow a link there, so an `open` needs O_NOFOLLOW or O_EXCL.
 * - `target`: what the path leads to, for calls that always follow links, such as `chmod` and `opendir`.
 */
export type Reach = "entry" | "target";

/** Opens without reading or acting on anything. Node has no name for it. */
export const O_PATH = 0o10000000;
export const SET_ID_BITS = 0o6000;
const IS_LINUX = process.platform === "linux";
/** These would tell a guest what lies at the far end of a link. */
const TELLING_ERRORS = new Set(["ENOTDIR", "EACCES", "ELOOP", "ENAMETOOLONG"]);

export function canConfineWrites(): boolean {
  return IS_LINUX && existsSync("/proc/self/fd");
}

/** By the text alone, so both must be real paths. A folder is inside itself. */
export function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way !== ".." && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

export function outsideFolder(folder: string): MeshError {
  return new MeshError("path_protected", `That path leads out of ${folder}, the only folder that was shared.`, {
    suggestion: "Give a path inside it. ~ and relative paths start there.",
  });
}

/** A guest's program must not run with this user's rights for whoever else starts it. */
export function refuseSetId(folder: string | undefined, old: Stats | BigIntStats | undefined, path: SystemPath): void {
  if (folder === undefined || !old?.isFile() || (Number(old.mode) & SET_ID_BITS) === 0) return;
  throw new MeshError("path_protected", `${String(path)} has a set-id bit, so a guest may not change its content.`, {
    suggestion: "Write under another name.",
  });
}

/** Calls `use` with a path that cannot lead out of `folder`, and that lasts until it ends. With no folder it is `path`. */
export async function confined<T>(
  folder: SystemPath | undefined,
  reach: Reach,
  path: SystemPath,
  use: (path: SystemPath) => Promise<T>,
): Promise<T> {
  const parts = partsOf(folder, reach, path);
  if (!parts) return use(path);
  const handle = await open(parts.anchor, O_PATH).catch((error: unknown) => {
    throw hidden(error, path);
  });
  try {
    return await use(through(handle.fd, parts));
  } catch (error) {
    throw renamed(error, path);
  } finally {
    await handle.close();
  }
}

export function confinedSync<T>(
  folder: string | undefined,
  reach: Reach,
  path: SystemPath,
  use: (path: SystemPath) => T,
): T {
  const parts = partsOf(folder, reach, path);
  if (!parts) return use(path);
  let fd: number | undefined;
  try {
    fd = openSync(parts.anchor, O_PATH);
    return use(through(fd, parts));
  } catch (error) {
    throw fd === undefined ? hidden(error, path) : renamed(error, path);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

interface Parts {
  /** As Latin-1, like `suffix`, since a name need not be UTF-8. */
  folder: string;
  /** What is opened. */
  anchor: Buffer;
  /** What follows the descriptor. */
  suffix: string;
}

/** Undefined when the path is to be used as it is. */
function partsOf(folder: SystemPath | undefined, reach: Reach, path: SystemPath): Parts | undefined {
  if (folder === undefined) return undefined;
  const top = latin1(folder);
  const text = latin1(path);
  if (!isAbsolute(text) || !isInside(top, text)) throw systemError("ENOENT", String(path));
  if (!IS_LINUX) return undefined;
  const parts = (anchor: string, suffix: string): Parts => ({
    folder: top,
    anchor: Buffer.from(anchor, "latin1"),
    suffix,
  });
  if (reach === "target") return parts(text, "");
  // The folder's own entry is outside it. As "." it can be examined, and cannot be removed or renamed.
  if (relative(top, text) === "" || basename(text) === "..") return parts(text, "/.");
  return parts(dirname(text), `/${basename(text)}`);
}

function through(fd: number, { folder, suffix }: Parts): Buffer {
  const link = `/proc/self/fd/${fd}`;
  // This read does not touch the disk.
  const real = readlinkSync(link, "latin1");
  if (!isAbsolute(real) || !isInside(folder, real)) throw systemError("ENOENT", link);
  return Buffer.from(link + suffix, "latin1");
}

function hidden(error: unknown, path: SystemPath): unknown {
  return TELLING_ERRORS.has(errnoOf(error) ?? "") ? systemError("ENOENT", String(path)) : error;
}

/** A message must name the file, and not the descriptor. */
function renamed(error: unknown, path: SystemPath): unknown {
  const { code, path: used } = error as NodeJS.ErrnoException;
  return code !== undefined && used?.startsWith("/proc/self/fd/") ? systemError(code, String(path)) : error;
}

function latin1(path: SystemPath): string {
  return Buffer.from(path).toString("latin1");
}
