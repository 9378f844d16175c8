import { closeSync, fstatSync, openSync, readSync, renameSync, writeSync } from "node:fs";
import { errnoOf, messageOf } from "../api/errors.js";

/** A file of lines that is moved to `PATH.1`, `PATH.2`… as it fills. Writing never throws. */
export class RotatingFile {
  /** Why the last write was lost, if it was. */
  failure: string | undefined;
  #fd: number | undefined;
  #size = 0;

  constructor(
    readonly path: string,
    private readonly maxBytes: number,
    private readonly olderFiles: number,
  ) {}

  write(line: string): void {
    try {
      this.#fd ??= this.#open();
      const bytes = Buffer.from(line);
      if (this.#size > 0 && this.#size + bytes.length > this.maxBytes) this.#fd = this.#rotate();
      for (let at = 0; at < bytes.length;) at += writeSync(this.#fd, bytes, at);
      this.#size += bytes.length;
      this.failure = undefined;
    } catch (error) {
      this.failure = messageOf(error);
      this.#close();
    }
  }

  /** Oldest first; some may not exist. */
  paths(): string[] {
    return Array.from({ length: this.olderFiles + 1 }, (_, age) => (age ? `${this.path}.${age}` : this.path)).reverse();
  }

  #open(): number {
    const fd = (this.#fd = openSync(this.path, "a+", 0o600));
    this.#size = fstatSync(fd).size;
    // A line torn by a crash or a full disk must not swallow the next one.
    const last = Buffer.from("\n");
    if (this.#size > 0) readSync(fd, last, 0, 1, this.#size - 1);
    if (last.toString() !== "\n") this.#size += writeSync(fd, "\n");
    return fd;
  }

  #rotate(): number {
    this.#close();
    this.paths().reduce((older, newer) => {
      try {
        renameSync(newer, older);
      } catch (error) {
        if (errnoOf(error) !== "ENOENT") throw error;
      }
      return newer;
    });
    return this.#open();
  }

  #close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }
}
