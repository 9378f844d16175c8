import { closeSync, fstatSync, openSync, readSync, renameSync, statSync, writeSync } from "node:fs";
import { errnoOf, messageOf } from "../base/errors.js";
import { attempt } from "./notes.js";

export interface RotationHooks {
  /** Runs before a file is made or moved. It makes the folder, or throws if that may not be done. */
  prepare?: () => void;
  /** The line that starts a new file, when the one in use was deleted or moved by someone else. */
  lossNotice?: () => string;
}

/** A file of lines that is moved to `PATH.1`, `PATH.2`… as it fills. Writing never throws. */
export class RotatingFile {
  /** Why the last write was lost, if it was. */
  failure: string | undefined;
  #fd: number | undefined;
  #size = 0;
  #inode: bigint | undefined;

  constructor(
    readonly path: string,
    private readonly maxBytes: number,
    private readonly olderFiles: number,
    private readonly hooks: RotationHooks = {},
  ) {}

  write(line: string): void {
    try {
      const isLost = this.#isLost();
      if (isLost) this.#close();
      this.#fd ??= this.#open();
      const notice = isLost ? this.hooks.lossNotice?.() : undefined;
      const bytes = Buffer.from((notice ?? "") + line);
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

  #isLost(): boolean {
    if (this.#inode === undefined) return false;
    const found = statSync(this.path, { bigint: true, throwIfNoEntry: false });
    return found?.ino !== this.#inode || found.size < this.#size;
  }

  #open(): number {
    this.hooks.prepare?.();
    const fd = openSync(this.path, "a+", 0o600);
    this.#fd = fd;
    const { ino, size } = fstatSync(fd, { bigint: true });
    this.#inode = ino;
    this.#size = Number(size);
    // A line torn by a crash or a full disk must not swallow the next one.
    const last = Buffer.from("\n");
    if (this.#size > 0) readSync(fd, last, 0, 1, this.#size - 1);
    if (last.toString() !== "\n") this.#size += writeSync(fd, "\n");
    return fd;
  }

  #rotate(): number {
    this.hooks.prepare?.();
    this.#close();
    this.#inode = undefined;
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
    const fd = this.#fd;
    this.#fd = undefined;
    if (fd !== undefined) attempt(() => closeSync(fd));
  }
}
