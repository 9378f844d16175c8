import { statSync, type BigIntStats, type Stats } from "node:fs";
import { errnoOf, MeshError, messageOf } from "../base/errors.js";
import type { Launcher } from "./launcher.js";
import { followPath, type FollowOptions } from "./real-path.js";
import { windowsPathProblem } from "./windows-path.js";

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
  async resolve(typed: string, options: FollowOptions = {}): Promise<string> {
    const absolute = this.launcher.absolutePath(typed);
    const problem = process.platform === "win32" && windowsPathProblem(absolute);
    if (problem) throw new MeshError("invalid_argument", `${typed} ${problem}.`);
    const { path, trail } = await followPath(absolute, options).catch((error: unknown) => {
      throw fileError(error, absolute);
    });
    if (PROCESS_MEMORY.test(path)) throw new MeshError("path_protected", `${typed} is the memory of a process.`);
    if (trail.some((stats) => this.isStateFolder(stats))) throw protectedPath(typed);
    return path;
  }

  /** By identity and not by name, which letter case, a short name or a bind mount could disguise. */
  isStateFolder({ dev, ino }: Pick<Stats | BigIntStats, "dev" | "ino">): boolean {
    const state = this.#state;
    return typeof ino === "bigint"
      ? ino === state.ino && dev === state.dev
      : ino === Number(state.ino) && dev === Number(state.dev);
  }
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
