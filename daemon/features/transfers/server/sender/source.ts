import { errnoOf, MeshError } from "../../../../base/errors.js";
import { frameHeader, messageFrame } from "../../../../base/frames.js";
import { fileError } from "../../../../platform/file-errors.js";
import type { FileEntry, Message } from "../../messages.js";
import { joined, LISTING_WINDOW, raw, shown, TransferFrame } from "../../protocol.js";
import { Checksum } from "../checksum.js";
import { CHUNK_BYTES, hashStart, READ_FLAGS, readRuns, scratchBuffer } from "../content.js";
import { closeSync, fstatSync, lstatSync, openSync, readSync, rmdirSync, unlinkSync, type Stats } from "../disk.js";
import { throwIfStopped } from "../shared.js";
import { StateGuard, type FolderId } from "../state-guard.js";
import { difference } from "../sync/delta.js";
import { Signatures, type Signature } from "../sync/signature.js";
import { Walk, type Found, type Root, type Version } from "./walk.js";

/** A message of the listing has a quarter of the window's entries, or fewer if their paths are long. */
const BATCH = { leastEntries: 256, chars: 128 * 1024, charsAnEntry: 100 };
/** One step of work ends with this much to send, or this much found in the receiver's older copy, or after this long. */
const STEP = { bytes: 256 * 1024, reusedBytes: 8 * CHUNK_BYTES, ms: 10 };

export interface SourceSetup {
  request: Message<"sendRequest">;
  roots: Root[];
  state: FolderId;
  isGuest: boolean;
}

/** The receiver's messages since the last step. */
export interface Replies {
  wanted: Message<"want">;
  stored: Message<"stored">;
  signatures: Uint8Array[];
}

export interface Totals {
  files: number;
  failures: number;
  error?: string;
}

export interface StepResult {
  /** Frames to send. */
  output: Uint8Array[];
  state: "busy" | "waiting" | "done";
}

interface Listed extends Found {
  /** Of the content that was sent. */
  hash?: string;
}

/** The sender's work on the disk, in a thread of its own. */
export class Source {
  readonly #listed = new Map<number, Listed>();
  readonly #wanted: Message<"want"> = [];
  readonly #signatures = new Signatures();
  readonly #totals: Totals = { files: 0, failures: 0 };
  readonly #request: Message<"sendRequest">;
  readonly #listing: Generator<Found, void, void>;
  readonly #measuring: Generator<Found, void, void>;
  readonly #gathered: Buffer[] = [];
  readonly #output: Buffer[] = [];
  #outputBytes = 0;
  #sending: Generator<void, void> | undefined;
  #count = 0;
  #settled = 0;
  #totalBytes = 0;
  #isListed = false;
  #undeleted: MeshError | undefined;

  constructor({ request, roots, state, isGuest }: SourceSetup) {
    const walk = new Walk(request, roots, new StateGuard(state), isGuest);
    this.#request = request;
    this.#listing = walk.list();
    this.#measuring = walk.list();
  }

  step({ wanted, stored, signatures }: Replies): StepResult {
    for (const payload of signatures) this.#signatures.add(payload);
    this.#wanted.push(...wanted);
    if (this.#wanted.length > LISTING_WINDOW)
      throw new MeshError("bad_reply", "The receiver wants more than was listed.");
    this.#onStored(stored);
    const state = this.#work();
    this.#flush();
    this.#outputBytes = 0;
    return { output: this.#output.splice(0), state };
  }

  /** Continues a second walk, which is only for the progress bar. Returns the total once it is known. */
  measure(): number | undefined {
    for (const end = performance.now() + STEP.ms; performance.now() < end;) {
      const next = this.#measuring.next();
      if (next.done) return this.#totalBytes;
      if (next.value.entry.kind === "file") this.#totalBytes += next.value.entry.size;
    }
    return undefined;
  }

  conclude(): Totals {
    if (this.#undeleted) throw this.#undeleted;
    return this.#totals;
  }

  close(): void {
    for (const generator of [this.#sending, this.#listing, this.#measuring]) generator?.return();
  }

  #work(): StepResult["state"] {
    for (const end = performance.now() + STEP.ms; this.#outputBytes < STEP.bytes && performance.now() < end;) {
      if (this.#sending) {
        if (!this.#sending.next().done) return "busy";
        this.#sending = undefined;
        continue;
      }
      // The window opens by degrees, or the receiver would sit idle until all of it had been listed.
      const window = Math.min(LISTING_WINDOW, 2 * BATCH.leastEntries + 8 * this.#settled);
      const count = Math.max(BATCH.leastEntries, Math.floor(window / 4));
      const canList = !this.#isListed && this.#count - this.#settled <= window - count;
      if (canList && this.#wanted.length < count) {
        this.#list(count);
        return "busy";
      }
      const wanted = this.#wanted.shift();
      if (!wanted) return this.#isListed && this.#settled === this.#count ? "done" : "waiting";
      this.#sending = this.#sendFile(...wanted);
    }
    return "busy";
  }

  #list(count: number): void {
    const entries = [];
    for (let chars = 0; entries.length < count && chars < BATCH.chars;) {
      const next = this.#listing.next();
      this.#isListed = next.done === true;
      if (next.done) break;
      const { entry, path } = next.value;
      this.#listed.set(this.#count++, next.value);
      entries.push(entry);
      if (entry.kind === "problem") this.#countFailure(entry.problem.code);
      chars += BATCH.charsAnEntry + path.length + (entry.kind === "link" ? entry.target.length : 0);
      // Rules can fill most of a message.
      if (entry.kind === "folder" && entry.rules) chars += JSON.stringify(entry.rules).length;
    }
    this.#gather(messageFrame(TransferFrame.entries, entries));
  }

  /** Yields wherever the output so far should be sent. */
  *#sendFile(number: number, offset: number): Generator<void, void> {
    const found = this.#listed.get(number);
    const entry = found?.entry;
    if (!found?.stat || entry?.kind !== "file" || !isStart(offset, entry))
      throw new MeshError("bad_reply", "The receiver wants something that was not listed.");
    const { path, stat } = found;
    const signature = this.#signatures.take(number);
    const isFirstTime = found.hash === undefined;
    found.hash = undefined;
    this.#gather(messageFrame(TransferFrame.begin, number));
    let finish: Message<"finish">;
    let fd: number | undefined;
    try {
      fd = openSync(raw(path), READ_FLAGS);
      const hash = new Checksum(this.#request.hashKey);
      if (entry.size > CHUNK_BYTES) yield* this.#sendLarge(fd, entry, offset, hash, signature);
      else this.#sendSmall(fd, path, entry, offset, hash);
      if (!isSame(stat, fstatSync(fd))) throw changed(path, "so it was not copied");
      found.hash = hash.digest();
      finish = { hash: found.hash };
      if (isFirstTime) this.#totals.files++;
    } catch (error) {
      throwIfStopped();
      const problem = fileError(error, shown(path));
      this.#countFailure(problem.code);
      finish = { problem: problem.toJSON() };
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
    this.#gather(messageFrame(TransferFrame.finish, finish));
  }

  #sendSmall(fd: number, path: string, { size }: FileEntry, from: number, hash: Checksum): void {
    const buffer = Buffer.allocUnsafe(size + 1);
    // Files in /proc and the like claim a size that is not theirs.
    if (readSync(fd, buffer, 0, size + 1, 0) !== size) throw changed(path, "or is not the size that it claims");
    const bytes = buffer.subarray(0, size);
    hash.update(bytes);
    if (from === size) return;
    this.#gather(frameHeader(TransferFrame.data, size));
    this.#gather(bytes);
  }

  *#sendLarge(
    fd: number,
    { size, isSparse }: FileEntry,
    from: number,
    hash: Checksum,
    signature?: Signature,
  ): Generator<void, void> {
    // Yielding first lets the receiver hash its part while this end hashes the same part.
    if (from > 0) yield;
    // The hash covers the part that the receiver already has, which is how a source that changed is noticed.
    hashStart(fd, from, isSparse, hash);
    const runs = readRuns(fd, from, size, isSparse, hash, signature && scratchBuffer);
    let reused = 0;
    for (const piece of signature ? difference(runs, signature, this.#request.hashKey) : runs) {
      if (isSparse) this.#gather(messageFrame(TransferFrame.seek, piece.offset));
      if ("from" in piece) {
        this.#gather(messageFrame(TransferFrame.reuse, [piece.from, piece.length]));
        reused += piece.length;
        if (reused < STEP.reusedBytes) continue;
        reused = 0;
        yield;
        continue;
      }
      const { bytes } = piece;
      this.#gather(frameHeader(TransferFrame.data, bytes.length));
      if (bytes.length < CHUNK_BYTES) this.#gather(bytes);
      else this.#flush(bytes);
      if (this.#outputBytes >= STEP.bytes) yield;
    }
  }

  #countFailure(code: string): void {
    this.#totals.failures++;
    this.#totals.error ??= code;
  }

  /** Small pieces go out together, as a write costs more than a small file does. */
  #gather(piece: Buffer): void {
    this.#gathered.push(piece);
    this.#outputBytes += piece.length;
  }

  /** A whole chunk follows what was gathered without being copied. */
  #flush(chunk?: Buffer): void {
    if (this.#gathered.length > 0) this.#output.push(joined(this.#gathered.splice(0)));
    if (!chunk) return;
    this.#output.push(chunk);
    this.#outputBytes += chunk.length;
  }

  #onStored({ upTo, failed }: Message<"stored">): void {
    for (const kept = new Set(failed); this.#settled < Math.min(upTo, this.#count); this.#settled++) {
      const found = this.#listed.get(this.#settled);
      this.#listed.delete(this.#settled);
      if (!this.#request.move || !found || kept.has(this.#settled)) continue;
      throwIfStopped();
      try {
        this.#delete(found);
      } catch (error) {
        // A folder stays when something in it was excluded or failed.
        if (errnoOf(error) !== "ENOTEMPTY") this.#undeleted ??= fileError(error, shown(found.path));
      }
    }
  }

  #delete({ entry, path, stat, hash }: Listed): void {
    if (!stat || (entry.kind === "file" && hash === undefined)) return;
    if (entry.kind === "leave") return rmdirSync(raw(path));
    // A write through a memory map changes no time, so only the content shows it.
    const isContentSame = entry.kind !== "file" || this.#hashNow(path, entry) === hash;
    if (!isContentSame || !isSame(stat, lstatSync(raw(path))))
      throw changed(path, "so it was not deleted, and its copy is not up to date");
    unlinkSync(raw(path));
  }

  #hashNow(path: string, { size, isSparse }: FileEntry): string {
    const fd = openSync(raw(path), READ_FLAGS);
    try {
      return hashStart(fd, size, isSparse, new Checksum(this.#request.hashKey)).digest();
    } finally {
      closeSync(fd);
    }
  }
}

/** A file is sent from a chunk's start, or from its end when only its hash is wanted. */
function isStart(offset: number, { size }: FileEntry): boolean {
  return offset === size || (offset < size && offset % CHUNK_BYTES === 0);
}

function isSame(before: Version, after: Stats): boolean {
  // Deleting one name of a hard-linked file changes the others' ctime.
  const isUntouched = before.ctimeMs === after.ctimeMs || before.nlink !== after.nlink;
  return before.ino === after.ino && before.size === after.size && before.mtimeMs === after.mtimeMs && isUntouched;
}

function changed(path: string, consequence: string): MeshError {
  return new MeshError("file_changed", `${shown(path)} changed during the transfer, ${consequence}.`);
}
