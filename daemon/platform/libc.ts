/** The few calls of Linux's C library that Node lacks. */
import { constants } from "node:os";
import { promisify } from "node:util";
import { orUndefined, systemError } from "../base/errors.js";
import { openCLibrary } from "./ffi.js";

// These are the same in glibc and musl, on every processor that the QUIC engine is built for.
const O_CLOEXEC = 0o2000000;
const F_SETFD = 2;
const FD_CLOEXEC = 1;
const WNOHANG = 1;
const POSIX_SPAWN = { SETSIGDEF: 0x04, SETSIGMASK: 0x08, SETSID: 0x80 } as const;
const SIGSET_BYTES = 128;
/** The largest of the structures that the library fills in has 336 bytes. */
const OPAQUE_BYTES = 1024;

/** `bigint` is a pointer to memory that the library manages. */
type Argument = number | bigint | string | Buffer | Int32Array | (string | null)[];

/** Each returns an `int`. */
const PARAMETERS = {
  pipe2: ["int *", "int"],
  fcntl: ["int", "int", "int"],
  waitpid: ["int", "int *", "int"],
  posix_spawnattr_init: ["void *"],
  posix_spawnattr_setflags: ["void *", "short"],
  posix_spawnattr_setsigdefault: ["void *", "void *"],
  posix_spawnattr_setsigmask: ["void *", "void *"],
  posix_spawn_file_actions_init: ["void *"],
  posix_spawn_file_actions_adddup2: ["void *", "int", "int"],
  posix_spawn_file_actions_addchdir_np: ["void *", "str"],
  posix_spawn_file_actions_destroy: ["void *"],
};

type Call = (...values: Argument[]) => number;
type Calls = Record<keyof typeof PARAMETERS, Call>;

export interface Pipe {
  read: number;
  write: number;
}

export class Libc {
  readonly #calls: Calls;
  readonly #errno: () => number;
  readonly #attributes: bigint;
  readonly #posixSpawn: (...values: Argument[]) => Promise<number>;
  /** musl lacks it. */
  readonly #addCloseFrom: Call | undefined;
  /** For output parameters. */
  readonly #out = new Int32Array(2);

  constructor() {
    const { library, errno } = openCLibrary();
    const bind = (name: string, parameters: string[]): Call => library.func(name, "int", parameters);
    const calloc = library.func("void *calloc(size_t, size_t)") as (count: number, size: number) => bigint;
    const c = Object.fromEntries(Object.entries(PARAMETERS).map(([name, types]) => [name, bind(name, types)])) as Calls;
    const attributes = calloc(1, OPAQUE_BYTES);
    this.#calls = c;
    this.#errno = errno;
    this.#attributes = attributes;
    const spawn = library.func("int posix_spawn(int *, str, void *, void *, const char **, const char **)");
    this.#posixSpawn = promisify(spawn.async) as (...values: Argument[]) => Promise<number>;
    this.#addCloseFrom = orUndefined(() => bind("posix_spawn_file_actions_addclosefrom_np", ["void *", "int"]));
    check(c.posix_spawnattr_init(attributes));
    check(c.posix_spawnattr_setflags(attributes, POSIX_SPAWN.SETSID | POSIX_SPAWN.SETSIGDEF | POSIX_SPAWN.SETSIGMASK));
    // Not sigfillset, which leaves out two signals that glibc would then have the child ignore.
    check(c.posix_spawnattr_setsigdefault(attributes, Buffer.alloc(SIGSET_BYTES, 0xff)));
    check(c.posix_spawnattr_setsigmask(attributes, Buffer.alloc(SIGSET_BYTES)));
  }

  pipe(): Pipe {
    if (this.#calls.pipe2(this.#out, O_CLOEXEC) !== 0) check(this.#errno());
    return { read: this.#out[0] as number, write: this.#out[1] as number };
  }

  closeOnExec(fd: number): void {
    if (this.#calls.fcntl(fd, F_SETFD, FD_CLOEXEC) !== 0) check(this.#errno());
  }

  /**
   * Starts a program as the leader of a new session, with no signal ignored or blocked. Returns its pid. The call is
   * made in Node's pool, since it waits until the child has entered `cwd` and the program has been read.
   */
  async spawn(path: string, argv: string[], env: string[], cwd: string, standardStreams: number[]): Promise<number> {
    // C would take it for the end of the text, and run something else than was asked.
    if ([path, cwd, ...argv, ...env].some((text) => text.includes("\0"))) check(constants.errno.EINVAL);
    const c = this.#calls;
    const actions = Buffer.alloc(OPAQUE_BYTES);
    const pid = new Int32Array(1);
    check(c.posix_spawn_file_actions_init(actions));
    try {
      standardStreams.forEach((from, to) => check(c.posix_spawn_file_actions_adddup2(actions, from, to)));
      // The daemon may have inherited descriptors from whoever started it.
      check(this.#addCloseFrom?.(actions, standardStreams.length) ?? 0);
      check(c.posix_spawn_file_actions_addchdir_np(actions, cwd));
      check(await this.#posixSpawn(pid, path, actions, this.#attributes, [...argv, null], [...env, null]));
      return pid[0] as number;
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
  throw systemError(code);
}

let loaded: Libc | undefined;

/** Returns the error if the library cannot be loaded. Each call tries again, since the cause may be transient. */
export function loadLibc(): Libc | Error {
  try {
    loaded ??= new Libc();
    return loaded;
  } catch (error) {
    return error as Error;
  }
}
