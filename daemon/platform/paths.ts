import { statSync, type BigIntStats, type Stats } from "node:fs";
import { MeshError } from "../base/errors.js";
import { fileError } from "./file-errors.js";
import type { Launcher } from "./launcher.js";
import { followPath, type FollowOptions } from "./real-path.js";
import { windowsPathProblem } from "./windows-path.js";

/** These look like regular files, and the daemon's own hold its key and the secrets of whoever started it. */
const PROCESS_MEMORY = /^\/proc\/\d+\/(task\/\d+\/)?(mem|environ)$/;

/** Resolves callers' paths, and refuses those in the state folder, which holds this machine's key. */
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
