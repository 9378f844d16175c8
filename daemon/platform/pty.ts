/** A pseudo-terminal that deals in bytes, bounds its input, and loses no output at the exit. */
import { spawnSync } from "node:child_process";
import { readSync, writeSync } from "node:fs";
import type { Socket } from "node:net";
import { spawn, type IPty } from "@lydell/node-pty";
import { errnoOf, MeshError, orUndefined } from "../base/errors.js";
import type { Ending, Launch } from "./launch.js";
import { Libc, loadLibc } from "./libc.js";
import { endingOf } from "./posix-spawn.js";
import { withOneSpelling } from "./windows/environment.js";
import { JobObject } from "./windows/job-object.js";

const INPUT_RETRY_MS = 10;
const STTY_MS = 5000;
/** More than the kernel holds for a terminal, so anything past it comes from a program left in the background. */
const MAX_DRAIN_BYTES = 1024 * 1024;

/** What node-pty has but does not declare. Its version is pinned for this. */
interface Internals {
  fd: number;
  ptsName: string;
  _socket: Socket;
}

export class Pty {
  /** On Windows the program starts a moment after the constructor returns, and has no `pid` until then. */
  readonly started: Promise<void> = Promise.resolve();
  readonly ended: Promise<Ending>;
  /** The exit code of `ended`. */
  readonly exited: Promise<number>;
  /** Input that the program has not yet taken. */
  backlog: Buffer = Buffer.alloc(0);
  readonly #pty: IPty;
  readonly #whenTaken: (() => void)[] = [];
  #fd: number | undefined;

  constructor(launch: Launch, size: { cols: number; rows: number }, onOutput: (bytes: Buffer) => void) {
    const job = process.platform === "win32" ? new JobObject() : undefined;
    const env = job ? withOneSpelling({ ...launch.env, ...job.variables }) : launch.env;
    const args = launch.isVerbatim ? launch.args.join(" ") : launch.args;
    const pty = spawn(launch.program, args, { cwd: launch.cwd, env, ...size });
    this.#pty = pty;
    this.ended = new Promise((resolve) =>
      pty.onExit(({ exitCode, signal = 0 }) => resolve(endingOf(exitCode, signal))),
    );
    this.exited = this.ended.then(({ exitCode }) => exitCode as number);
    const encoding = process.platform === "win32" ? "utf8" : "latin1";
    pty.onData((text) => onOutput(Buffer.from(text, encoding)));
    const { fd, _socket: socket } = pty as unknown as Internals;
    if (job) {
      this.started = new Promise((resolve, reject) => {
        socket.once("ready_datapipe", () => resolve(job.adopt(pty.pid)));
        pty.onExit(({ exitCode }) =>
          reject(new MeshError("spawn_failed", `Could not start ${launch.program}: Windows error ${exitCode}.`)),
        );
      });
      return;
    }

    this.#fd = fd;
    // Spawning as UTF-8 sets the terminal's IUTF8; reading as Latin-1 keeps every byte.
    socket.setEncoding(encoding);
    // node-pty closes the terminal 200 ms after the exit, and libuv at the first short read after it, read or not.
    const destroy = socket.destroy.bind(socket);
    socket.destroy = (error) => {
      if (this.#fd !== undefined) {
        this.#fd = undefined;
        while (socket.readableLength > 0 && socket.read() !== null);
        drain(fd, onOutput);
      }
      return destroy(error);
    };
  }

  get pid(): number {
    return this.#pty.pid;
  }

  /** For a process that starts others. A child that inherited the terminal would keep it from hanging up. */
  keepFromChildren(): void {
    // On macOS Node's children inherit nothing.
    const libc = process.platform === "linux" && loadLibc();
    if (libc instanceof Libc && this.#fd !== undefined) libc.closeOnExec(this.#fd);
  }

  /** Closes the terminal, as when a line drops. */
  hangUp(): void {
    if (process.platform === "win32") JobObject.of(this.pid)?.kill();
    else (this.#pty as unknown as Internals)._socket.destroy();
  }

  /** `onTaken` is called when the backlog is next empty. */
  write(bytes: Buffer, onTaken?: () => void): void {
    if (process.platform === "win32") {
      this.#pty.write(bytes);
      return onTaken?.();
    }
    if (onTaken) this.#whenTaken.push(onTaken);
    const wasIdle = this.backlog.length === 0;
    this.backlog = wasIdle ? bytes : Buffer.concat([this.backlog, bytes]);
    if (wasIdle) this.#flush();
  }

  /** Whether the kernel is gathering input into lines. Node has no tcgetattr, so this runs stty(1), and blocks. */
  isCanonical(): boolean {
    if (this.#fd === undefined) return false;
    const args = [process.platform === "linux" ? "-F" : "-f", (this.#pty as unknown as Internals).ptsName, "-a"];
    return /\sicanon\s/.test(spawnSync("stty", args, { encoding: "utf8", timeout: STTY_MS }).stdout);
  }

  resize(cols: number, rows: number): void {
    // On Windows it throws in the second between the program's exit and the end of its output.
    if (process.platform === "win32") orUndefined(() => this.#pty.resize(cols, rows));
    else if (this.#fd !== undefined) this.#pty.resize(cols, rows);
  }

  setPaused(isPaused: boolean): void {
    if (isPaused) this.#pty.pause();
    else this.#pty.resume();
  }

  /** node-pty's own queue has no bound, and spins while the program is not reading. */
  #flush(): void {
    try {
      this.backlog = this.backlog.subarray(this.#fd === undefined ? Infinity : writeSync(this.#fd, this.backlog));
    } catch (error) {
      if (errnoOf(error) !== "EAGAIN") this.backlog = Buffer.alloc(0);
    }
    if (this.backlog.length > 0) setTimeout(() => this.#flush(), INPUT_RETRY_MS);
    else for (const onTaken of this.#whenTaken.splice(0)) onTaken();
  }
}

function drain(fd: number, onOutput: (bytes: Buffer) => void): void {
  try {
    for (let total = 0; total < MAX_DRAIN_BYTES;) {
      const buffer = Buffer.allocUnsafe(4096);
      const count = readSync(fd, buffer);
      if (count === 0) return;
      total += count;
      onOutput(buffer.subarray(0, count));
    }
  } catch {
    // EIO or EAGAIN: there is no more.
  }
}
