import { lstatSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, sep } from "node:path";
import { errnoOf, MeshError, messageOf } from "../../api/errors.js";
import type { Launcher } from "../launcher.js";

const MAX_LINKS = 40;
/** These pass for regular files, and the daemon's own hold its key and the secrets of whoever started it. */
const PROCESS_MEMORY = /^\/proc\/\d+\/(task\/\d+\/)?(mem|environ)$/;

/** Turns a caller's path into one on this machine, and keeps it out of the state folder, which would give away the fleet. */
export class Paths {
  readonly #state: { dev: bigint; ino: bigint };

  constructor(
    meshHome: string,
    private readonly launcher: Launcher,
  ) {
    this.#state = statSync(meshHome, { bigint: true });
  }

  /**
   * The real path, with `~` expanded and links resolved, whether or not it exists yet.
   * With `followLast: false`, a link at the end stays itself.
   */
  resolve(typed: string, { followLast = true } = {}): string {
    const path = this.launcher.resolvePath(typed);
    try {
      const real =
        followLast || dirname(path) === path ? realPath(path, 0) : join(realPath(dirname(path), 0), basename(path));
      if (PROCESS_MEMORY.test(real)) throw new MeshError("path_protected", `${typed} is the memory of a process.`);
      // By identity and not by name, which letter case or a bind mount could disguise.
      for (let folder = real; ; folder = dirname(folder)) {
        if (this.isStateFolder(folder)) throw protectedPath(typed);
        if (dirname(folder) === folder) return real;
      }
    } catch (error) {
      throw fileError(error, path);
    }
  }

  isStateFolder(path: string): boolean {
    const stat = lstatSync(path, { bigint: true, throwIfNoEntry: false });
    return stat?.ino === this.#state.ino && stat.dev === this.#state.dev;
  }
}

function realPath(path: string, depth: number): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (errnoOf(error) !== "ENOENT" || dirname(path) === path || depth > MAX_LINKS) throw error;
  }
  const folder = realPath(dirname(path), depth);
  const here = join(folder, basename(path));
  if (!lstatSync(here, { throwIfNoEntry: false })?.isSymbolicLink()) return here;
  // Not joined, since that would cancel a `..` against a link before the link is followed.
  const target = readlinkSync(here);
  return realPath(isAbsolute(target) ? target : folder + sep + target, depth + 1);
}

export function protectedPath(path: string): MeshError {
  return new MeshError("path_protected", `${path} is in mesh's state folder, which file operations never touch.`);
}

/** Says what a failed system call means for `path`. */
export function fileError(error: unknown, path: string): MeshError {
  if (error instanceof MeshError) return error;
  switch (errnoOf(error)) {
    case "ENOENT":
      return new MeshError("file_not_found", `${path} does not exist.`);
    case "ENOTDIR":
      return new MeshError("file_not_found", `${path} does not exist: part of its path is not a folder.`);
    case "EACCES":
    case "EPERM":
      return new MeshError("permission_denied", `${path}: permission denied.`);
    case "EROFS":
      return new MeshError("permission_denied", `${path} is on a read-only file system.`);
    case "ENOSPC":
    case "EDQUOT":
      return new MeshError("disk_full", `${path} could not be written: no space is left on the disk.`);
    case "EEXIST":
      return new MeshError("file_exists", `${path} already exists.`);
    case "EISDIR":
      return new MeshError("not_a_file", `${path} is a folder.`);
    case "ELOOP":
      return new MeshError("invalid_argument", `${path} is a loop of symbolic links.`);
    case "ENAMETOOLONG":
    case "EILSEQ":
      return new MeshError("invalid_argument", `${path} is a name that the file system cannot hold.`);
    default:
      return new MeshError("io_failed", `${path}: ${messageOf(error)}.`);
  }
}
