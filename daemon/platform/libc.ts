/** The few calls of Linux's C library that Node lacks. Nothing else touches the foreign function interface. */
import { createRequire } from "node:module";
import { constants } from "node:os";
import type { LibraryHandle } from "koffi";

// These are the same in glibc and musl, on every processor that the QUIC engine is built for.
const O_CLOEXEC = 0o2000000;
const WNOHANG = 1;
const POSIX_SPAWN = { SETSIGDEF: 0x04, SETSIGMASK: 0x08, SETSID: 0x80 } as const;
const SIGSET_BYTES = 128;
/** The largest of the structures that the library fills in has 336 bytes. */
const OPAQUE_BYTES = 1024;

/** An address that the library keeps data at. */
type Pointer = bigint;
type Strings = (string | null)[];

interface Calls {
  calloc(count: number, size: number): Pointer;
  pipe2(ends: Int32Array, flags: number): number;
  waitpid(pid: number, status: Int32Array, options: number): number;
  posix_spawn(
    pid: Int32Array,
    path: string,
    actions: Pointer,
    attributes: Pointer,
    argv: Strings,
    env: Strings,
  ): number;
  posix_spawnattr_init(attributes: Pointer): number;
  posix_spawnattr_setflags(attributes: Pointer, flags: number): number;
  posix_spawnattr_setsigdefault(attributes: Pointer, signals: Buffer): number;
  posix_spawnattr_setsigmask(attributes: Pointer, signals: Buffer): number;
  posix_spawn_file_actions_init(actions: Pointer): number;
  posix_spawn_file_actions_adddup2(actions: Pointer, from: number, to: number): number;
  posix_spawn_file_actions_addchdir_np(actions: Pointer, path: string): number;
  posix_spawn_file_actions_destroy(actions: Pointer): number;
}

const SIGNATURES: Record<keyof Calls, [result: string, ...parameters: string[]]> = {
  calloc: ["void *", "size_t", "size_t"],
  pipe2: ["int", "int *", "int"],
  waitpid: ["int", "int", "int *", "int"],
  posix_spawn: ["int", "int *", "str", "void *", "void *", "const char **", "const char **"],
  posix_spawnattr_init: ["int", "void *"],
  posix_spawnattr_setflags: ["int", "void *", "short"],
  posix_spawnattr_setsigdefault: ["int", "void *", "void *"],
  posix_spawnattr_setsigmask: ["int", "void *", "void *"],
  posix_spawn_file_actions_init: ["int", "void *"],
  posix_spawn_file_actions_adddup2: ["int", "void *", "int", "int"],
  posix_spawn_file_actions_addchdir_np: ["int", "void *", "str"],
  posix_spawn_file_actions_destroy: ["int", "void *"],
};

export interface Pipe {
  read: number;
  write: number;
}

export class Libc {
  readonly #calls: Calls;
  readonly #attributes: Pointer;
  readonly #actions: Pointer;
  readonly #addCloseFrom: ((actions: Pointer, first: number) => number) | undefined;
  /** Where a call leaves the numbers that it gives back. */
  readonly #out = new Int32Array(2);

  constructor(
    library: LibraryHandle,
    private readonly errno: () => number,
  ) {
    const bound = Object.entries(SIGNATURES).map(([name, [result, ...rest]]) => [
      name,
      library.func(name, result, rest),
    ]);
    const c = (this.#calls = Object.fromEntries(bound) as Calls);
    try {
      this.#addCloseFrom = library.func("posix_spawn_file_actions_addclosefrom_np", "int", ["void *", "int"]);
    } catch {
      // musl lacks it.
    }
    this.#actions = c.calloc(1, OPAQUE_BYTES);
    const attributes = (this.#attributes = c.calloc(1, OPAQUE_BYTES));
    check(c.posix_spawnattr_init(attributes));
    check(c.posix_spawnattr_setflags(attributes, POSIX_SPAWN.SETSID | POSIX_SPAWN.SETSIGDEF | POSIX_SPAWN.SETSIGMASK));
    // Not sigfillset, which leaves out two signals that glibc would then have the child ignore.
    check(c.posix_spawnattr_setsigdefault(attributes, Buffer.alloc(SIGSET_BYTES, 0xff)));
    check(c.posix_spawnattr_setsigmask(attributes, Buffer.alloc(SIGSET_BYTES)));
  }

  pipe(): Pipe {
    if (this.#calls.pipe2(this.#out, O_CLOEXEC) !== 0) check(this.errno());
    return { read: this.#out[0] as number, write: this.#out[1] as number };
  }

  /** Starts a program as the leader of a new session, with no signal ignored or blocked. Returns its pid. */
  spawn(path: string, argv: string[], env: string[], cwd: string, standardStreams: number[]): number {
    // C would take it for the end of the text, and run something else than was asked.
    if ([path, cwd, ...argv, ...env].some((text) => text.includes("\0"))) check(constants.errno.EINVAL);
    const [c, actions] = [this.#calls, this.#actions];
    check(c.posix_spawn_file_actions_init(actions));
    try {
      standardStreams.forEach((from, to) => check(c.posix_spawn_file_actions_adddup2(actions, from, to)));
      // The daemon may have inherited descriptors from whoever started it.
      check(this.#addCloseFrom?.(actions, standardStreams.length) ?? 0);
      check(c.posix_spawn_file_actions_addchdir_np(actions, cwd));
      check(c.posix_spawn(this.#out, path, actions, this.#attributes, [...argv, null], [...env, null]));
      return this.#out[0] as number;
    } finally {
      c.posix_spawn_file_actions_destroy(actions);
    }
  }

  /** Collects a child's wait status, once. */
  reap(pid: number): number | "running" | "lost" {
    const found = this.#calls.waitpid(pid, this.#out, WNOHANG);
    return found === pid ? (this.#out[0] as number) : found === 0 ? "running" : "lost";
  }
}

function check(errno: number): void {
  if (errno === 0) return;
  const [code = `error ${errno}`] = Object.entries(constants.errno).find(([, value]) => value === errno) ?? [];
  throw Object.assign(new Error(code), { code });
}

let loaded: Libc | undefined;

/** Gives the cause instead where it cannot be had. That may be a passing shortage, so it is tried again each time. */
export function loadLibc(): Libc | Error {
  try {
    if (loaded) return loaded;
    const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
    return (loaded = new Libc(koffi.load(null), koffi.errno));
  } catch (error) {
    return error as Error;
  }
}
