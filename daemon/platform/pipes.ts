/**
 * Real pipes for a command's standard streams. Node gives a child sockets, which Linux will not reopen, so
 * `echo x >/dev/stderr` and `cat /dev/stdin` would fail where they work over ssh. Node cannot call pipe(2) either.
 * So one small shell is kept to make pipes, as here-documents, and we open their ends through /proc.
 */
import { spawn, type ChildProcessByStdio } from "node:child_process";
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { ignore } from "../async.js";

export interface Pipe {
  read: number;
  write: number;
}

export type StandardPipes = [stdin: Pipe, stdout: Pipe, stderr: Pipe];

/** Each document is one newline: given an empty one, bash opens /dev/null instead. */
const MAKE = "exec 3<<E 4<<E 5<<E\n\nE\n\nE\n\nE\necho\n";
const RELEASE = "exec 3<&- 4<&- 5<&-\n";

export class PipeMaker {
  #shell: ChildProcessByStdio<Writable, Readable, null> | undefined;
  #isPossible = process.platform === "linux";
  /** Made ahead, so that a command does not wait for the shell. */
  #next = this.#make();

  /** Undefined where this cannot be done; Node's sockets then have to do. */
  take(): Promise<StandardPipes | undefined> {
    const taken = this.#next;
    this.#next = taken.then(() => new Promise(setImmediate)).then(() => this.#make());
    return taken;
  }

  /** For a process that needs no more. */
  close(): void {
    this.#isPossible = false;
    this.#shell?.stdin.end();
  }

  async #make(): Promise<StandardPipes | undefined> {
    if (!this.#isPossible) return undefined;
    const opened: number[] = [];
    try {
      const shell = (this.#shell ??= this.#start());
      await new Promise<void>((resolve, reject) => {
        shell.once("close", reject).stdout.once("data", () => resolve(void shell.off("close", reject)));
        shell.stdin.write(MAKE);
      });
      const open = (fd: number, flags: number): number => {
        const end = openSync(`/proc/${shell.pid}/fd/${fd}`, flags);
        opened.push(end);
        return end;
      };
      const pipe = (fd: number): Pipe => {
        const read = open(fd, constants.O_RDONLY);
        // An old bash makes temporary files instead.
        this.#isPossible = fstatSync(read).isFIFO();
        if (!this.#isPossible) throw new Error("not a pipe");
        readSync(read, Buffer.alloc(1));
        return { read, write: open(fd, constants.O_WRONLY) };
      };
      return [pipe(3), pipe(4), pipe(5)];
    } catch {
      opened.forEach((fd) => closeSync(fd));
      return undefined;
    } finally {
      this.#shell?.stdin.write(RELEASE);
    }
  }

  #start(): ChildProcessByStdio<Writable, Readable, null> {
    const shell = spawn("/bin/sh", [], { argv0: "mesh-pipes", env: {}, cwd: "/", stdio: ["pipe", "pipe", "ignore"] });
    shell.on("error", ignore).once("close", () => (this.#shell = undefined));
    shell.stdin.on("error", ignore);
    return shell;
  }
}
