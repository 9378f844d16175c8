/**
 * Starts a process on Linux without Node's `spawn`, which
 * - forks the whole daemon, at half the cost of a small command;
 * - gives the child sockets for its standard streams, so that `echo x >/dev/stderr` fails where it works over ssh;
 * - reports death by a real-time signal as exit 0.
 */
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import { errnoOf } from "../base/errors.js";
import type { Ending, Launch, Launched } from "./launch.js";
import type { Libc, Pipe } from "./libc.js";

/** SIGCHLD triggers the reaping. This timer only keeps the process alive while it has children, as Node's `spawn` does. */
const BACKSTOP_MS = 30_000;

export class PosixSpawner {
  readonly #children = new Map<number, (ending: Ending) => void>();
  readonly #backstop = setInterval(() => this.#reap(), BACKSTOP_MS).unref();

  constructor(private readonly libc: Libc) {
    process.on("SIGCHLD", () => this.#reap());
  }

  /** `path` is where the launch's program was found. */
  async spawn(path: string, launch: Launch, mergeOutput: boolean): Promise<Launched> {
    const pipes: Pipe[] = [];
    let pid: number;
    try {
      while (pipes.length < (mergeOutput ? 2 : 3)) pipes.push(this.libc.pipe());
      const [input, output, errors = output] = pipes as [Pipe, Pipe, Pipe?];
      pid = await this.#start(path, launch, [input.read, output.write, errors.write]);
    } catch (error) {
      for (const fd of pipes.flatMap(({ read, write }) => [read, write])) closeSync(fd);
      throw error;
    }
    const [input, output, errors] = pipes as [Pipe, Pipe, Pipe?];
    for (const fd of [input.read, output.write, errors?.write]) if (fd !== undefined) closeSync(fd);
    this.#backstop.ref();
    // Its signal may have come before its pid did.
    setImmediate(() => this.#reap());
    return {
      pid,
      isSudo: launch.isSudo,
      stdin: new Socket({ fd: input.write, readable: false }),
      stdout: new Socket({ fd: output.read, writable: false }),
      stderr: errors && new Socket({ fd: errors.read, writable: false }),
      ended: new Promise((resolve) => this.#children.set(pid, resolve)),
    };
  }

  async #start(path: string, { program, args, cwd, env }: Launch, streams: number[]): Promise<number> {
    const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
    try {
      return await this.libc.spawn(path, [program, ...args], variables, cwd, streams);
    } catch (error) {
      if (errnoOf(error) !== "ENOEXEC") throw error;
      // A script with no #! line, run as a shell would.
      return this.libc.spawn("/bin/sh", ["/bin/sh", path, ...args], variables, cwd, streams);
    }
  }

  /** One signal may stand for several children. Those that Node started are left for it to collect. */
  #reap(): void {
    for (const [pid, resolve] of this.#children) {
      const status = this.libc.reap(pid);
      if (status === "running") continue;
      this.#children.delete(pid);
      resolve(status === "lost" ? { exitCode: null, signal: null } : endingOf((status >> 8) & 0xff, status & 0x7f));
    }
    if (this.#children.size === 0) this.#backstop.unref();
  }
}

/** `number` is that of the signal which ended the process, or 0. */
export function endingOf(exitCode: number, number: number): Ending {
  if (number === 0) return { exitCode, signal: null };
  const [name = `SIG${number}`] = Object.entries(constants.signals).find(([, value]) => value === number) ?? [];
  return { exitCode: 128 + number, signal: name };
}
