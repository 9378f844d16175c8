/** A file being received. It gets its name only when it is complete and verified. */
import { errnoOf, MeshError } from "../../../../base/errors.js";
import { attempt } from "../../../../state/notes.js";
import type { FileEntry } from "../../messages.js";
import { raw, shown } from "../../protocol.js";
import { Checksum } from "../checksum.js";
import { hashStart, READ_FLAGS, readRuns, scratchBuffer } from "../content.js";
import {
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  fsyncSync,
  ftruncateSync,
  futimesSync,
  lstatSync,
  openSync,
  unlinkSync,
  writeSync,
} from "../disk.js";
import { borrowPartialPath, partialPath } from "./partials.js";
import { createFresh, fileMode, renameLosesMetadata, place, placeContent, secondsOf } from "./placing.js";
import { syncSoon } from "../shared.js";

export interface Placing {
  hashKey: string;
  overwrite: boolean;
  /** Synced before it counts as stored, because the source is about to be deleted. */
  durable: boolean;
  /** Present in a sync, where a file takes nothing from the one that it replaces. */
  sync?: object;
}

export class IncomingFile {
  readonly #hash: Checksum;
  readonly #partial: Buffer;
  readonly #releaseName: (() => void) | undefined;
  #fd: number | undefined;
  #olderCopy: number | undefined;

  /** `isNew` skips the check of a name that was free. A large file can be resumed, so its partial has a fixed name. */
  constructor(
    private readonly path: string,
    private readonly entry: FileEntry,
    private readonly placing: Placing,
    private readonly kind: { isLarge: boolean; isNew: boolean },
  ) {
    const borrowed = kind.isLarge ? undefined : borrowPartialPath(path);
    this.#partial = borrowed?.partial ?? raw(partialPath(path));
    this.#releaseName = borrowed?.release;
    this.#hash = new Checksum(placing.hashKey);
  }

  /** Keeps the first `offset` bytes of an earlier try. */
  open(offset: number): void {
    const partial = this.#partial;
    if (offset === 0) {
      this.#fd = createFresh(partial, () => openSync(partial, "wx+", 0o600));
      return;
    }
    this.#fd = openSync(partial, constants.O_RDWR | (constants.O_NOFOLLOW ?? 0));
    ftruncateSync(this.#fd, offset);
    if (!this.entry.isSparse) hashStart(this.#fd, offset, false, this.#hash);
  }

  write(bytes: Buffer, offset: number): void {
    if (!this.entry.isSparse) this.#hash.update(bytes);
    // A full disk first shows as a short write; trying the rest gets the reason.
    for (let at = 0; at < bytes.length;) at += writeSync(this.#open, bytes, at, bytes.length - at, offset + at);
  }

  /** Writes `length` bytes of the file that this one replaces. If that has changed, the hash shows it. */
  reuse(from: number, length: number, offset: number): void {
    this.#olderCopy ??= openSync(raw(this.path), READ_FLAGS);
    for (const run of readRuns(this.#olderCopy, from, from + length, false, undefined, scratchBuffer))
      this.write(run.bytes, offset + run.offset - from);
  }

  /** Returns a promise only when it has to wait. `length` is how far the sender got. */
  finish(hash: string, length: number): Promise<void> | undefined {
    const { path, entry, placing } = this;
    const fd = this.#open;
    if (entry.isSparse) {
      ftruncateSync(fd, entry.size);
      hashStart(fd, entry.size, true, this.#hash);
    }
    const size = this.kind.isLarge || entry.isSparse ? fstatSync(fd).size : length;
    if (this.#hash.digest() !== hash || size !== entry.size)
      throw new MeshError("file_changed", `${shown(path)} did not arrive as it was sent, and was not kept.`);

    // As with mv, a move puts another file in the old one's place.
    const isCopyOver = placing.overwrite && !placing.durable && !this.kind.isNew;
    const old = isCopyOver && !placing.sync ? lstatSync(raw(path), { throwIfNoEntry: false }) : undefined;
    if (old?.isFile() && renameLosesMetadata(path, old, this.#partial, fstatSync(fd))) return this.#placeContent();
    // Some file systems have no modes.
    attempt(() => fchmodSync(fd, fileMode(entry, path, old)));
    futimesSync(fd, Date.now() / 1000, secondsOf(entry.mtimeMs));
    if (placing.durable) return syncSoon(fd).then(() => this.#rename());
    try {
      this.#rename();
      return undefined;
    } catch (error) {
      // A bind mount cannot be renamed over.
      if (isCopyOver && errnoOf(error) === "EBUSY") return this.#placeContent();
      throw error;
    }
  }

  /** Call once, whatever happened. */
  release({ keepPartial }: { keepPartial: boolean }): void {
    attempt(() => this.#close());
    if (!keepPartial) attempt(() => unlinkSync(this.#partial));
    this.#releaseName?.();
  }

  get #open(): number {
    if (this.#fd === undefined) throw new Error("The partial file is not open.");
    return this.#fd;
  }

  #close(): void {
    const open = [this.#olderCopy, this.#fd];
    this.#olderCopy = undefined;
    this.#fd = undefined;
    for (const fd of open) if (fd !== undefined) closeSync(fd);
  }

  #rename(): void {
    this.#close();
    place(this.#partial, this.path, this.placing.overwrite);
  }

  #placeContent(): Promise<void> {
    this.#close();
    return placeContent(this.#partial, this.path, this.entry);
  }
}

/** The hash of the file that is already at `path`, or undefined when it cannot be the sender's. For a move it is synced. */
export function hashPresent(path: string, entry: FileEntry, { hashKey, durable }: Placing): string | undefined {
  let fd: number | undefined;
  try {
    // Windows syncs only a file that is open for writing.
    fd = openSync(raw(path), durable && process.platform === "win32" ? "r+" : READ_FLAGS);
    const hash = hashStart(fd, entry.size, entry.isSparse, new Checksum(hashKey)).digest();
    const stat = fstatSync(fd);
    if (!stat.isFile() || stat.size !== entry.size) return undefined;
    if (durable) {
      // If this is the source itself, reached through a mount, the sender now sees a change and does not delete it.
      fchmodSync(fd, stat.mode);
      fsyncSync(fd);
    }
    return hash;
  } catch {
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
