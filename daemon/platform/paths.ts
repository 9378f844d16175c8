import { lstatSync, readdirSync, realpathSync, statSync, type BigIntStats, type Stats } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { MeshError } from "../base/errors.js";
import { fileError } from "./file-errors.js";
import type { Launcher } from "./launcher.js";
import { followPath, type Followed, type FollowOptions } from "./real-path.js";
import { windowsPathProblem } from "./windows-path.js";

/** These look like regular files, and the daemon's own hold its key and the secrets of whoever started it. */
const PROCESS_MEMORY = /^\/proc\/\d+\/(task\/\d+\/)?(mem|environ)$/;

/** Resolves callers' paths, and refuses those in the state folder, which holds this machine's key, or outside a guest's folder. */
export class Paths {
  /** The state folder's real path. */
  readonly stateFolder: string;
  readonly #state: { dev: bigint; ino: bigint };
  readonly #way: BigIntStats[];

  constructor(
    private readonly meshHome: string,
    private readonly launcher: Launcher,
  ) {
    this.#state = statSync(meshHome, { bigint: true });
    this.stateFolder = realpathSync(meshHome);
    this.#way = [resolve(meshHome), this.stateFolder].flatMap(upFrom).map((path) => lstatSync(path, { bigint: true }));
  }

  /**
   * The real path, with `~` expanded and links resolved, whether or not it exists yet.
   * With `followLast: false`, a link at the end stays itself.
   */
  async resolve(typed: string, options: FollowOptions = {}): Promise<string> {
    const { path } = await this.follow(typed, options).catch((error: unknown) => {
      throw fileError(error, this.launcher.absolutePath(typed, options.caller?.folder));
    });
    return path;
  }

  /** `resolve`, with what was found on the way, and with the system's errors as they are. */
  async follow(typed: string, options: FollowOptions = {}): Promise<Followed> {
    const absolute = this.launcher.absolutePath(typed, options.caller?.folder);
    const problem = process.platform === "win32" && windowsPathProblem(absolute);
    if (problem) throw new MeshError("invalid_argument", `${typed} ${problem}.`);
    const followed = await followPath(absolute, options);
    if (PROCESS_MEMORY.test(followed.path))
      throw new MeshError("path_protected", `${typed} is the memory of a process.`);
    if (followed.trail.some((stats) => this.isStateFolder(stats) || this.#isLinkToState(stats)))
      throw protectedPath(typed);
    return followed;
  }

  /** Whether it is a folder or a link on the way there. Whoever moves one can put another state in its place. */
  leadsToStateFolder(stats: BigIntStats): boolean {
    return this.#way.some((step) => isSame(step, stats));
  }

  /** A backup made of hard links has the key and the token under other names. They lie at the folder's top. */
  #isLinkToState(stats: BigIntStats): boolean {
    if (!stats.isFile() || stats.nlink < 2 || stats.dev !== this.#state.dev) return false;
    return readdirSync(this.meshHome).some((name) =>
      isSame(stats, lstatSync(join(this.meshHome, name), { bigint: true, throwIfNoEntry: false })),
    );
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

function isSame(one: BigIntStats, other: BigIntStats | undefined): boolean {
  return one.ino === other?.ino && one.dev === other.dev;
}

/** `path` and each folder above it. */
function upFrom(path: string): string[] {
  return dirname(path) === path ? [] : [path, ...upFrom(dirname(path))];
}
