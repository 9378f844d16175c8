import { EventEmitter, once } from "node:events";
import { closeSync, fstatSync, lstatSync, openSync, readSync, rmdirSync, unlinkSync, type Stats } from "node:fs";
import { open } from "node:fs/promises";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf, MeshError } from "../../api/errors.js";
import { frameHeader, messageFrame, writeBytes } from "../../api/frames.js";
import type { Caller } from "../caller.js";
import { fileError, type Paths } from "../files/paths.js";
import { Checksum } from "./checksum.js";
import { CHUNK_BYTES, hashRange, READ_FLAGS, readRuns } from "./content.js";
import {
  framesOf,
  LISTING_WINDOW,
  Pacer,
  raw,
  read,
  shown,
  TransferFrame,
  type FileEntry,
  type Message,
} from "./protocol.js";
import { walk, type Found, type Version } from "./walk.js";

const BATCH = { entries: 256, chars: 128 * 1024 };
/** Small files go out together, as a write costs more than such a file does. */
const GATHER_BYTES = 64 * 1024;
/** A transfer that is over by then needs no estimate. */
const MEASURE_AFTER_MS = 600;

/** The source's end of a transfer. */
export class Sender {
  readonly #listed = new Map<number, Found & { wasSent?: boolean }>();
  readonly #wanted: [number, number][] = [];
  readonly #news = new EventEmitter();
  readonly #pacer = new Pacer();
  readonly #gathered: Buffer[] = [];
  #gatheredBytes = 0;
  #count = 0;
  #settled = 0;
  #isListed = false;
  #hashKey = "";
  #undeleted: MeshError | undefined;
  readonly #tally: { files: number; failures: number; error?: string } = { files: 0, failures: 0 };

  constructor(
    private readonly stream: Duplex,
    private readonly caller: Caller,
    private readonly paths: Paths,
  ) {}

  async run(onOrders: () => void): Promise<void> {
    let orders: Message<"sendOrders"> | undefined;
    return new Promise((resolve, reject) => {
      const listen = async (): Promise<void> => {
        for await (const frames of framesOf(this.stream)) {
          for (const [type, payload] of frames) {
            if (!orders) this.#send((orders = read("sendOrders", payload))).then(resolve, reject);
            else if (type === TransferFrame.want) this.#onWanted(read("want", payload));
            else if (type === TransferFrame.stored) await this.#onStored(read("stored", payload), orders.move);
          }
          if (orders) onOrders();
          this.#news.emit("news");
        }
      };
      listen().catch(reject);
    });
  }

  async #send(orders: Message<"sendOrders">): Promise<void> {
    const { caller, stream } = this;
    const { signal } = caller;
    if (orders.move) caller.require("files.write");
    caller.begin({ paths: orders.paths.slice(0, 20).join(", "), move: orders.move });
    this.#hashKey = orders.hashKey;
    const listing = walk(orders, this.paths);
    this.#measure(orders).catch(() => {});
    try {
      while (!this.#isListed || this.#settled < this.#count) {
        signal.throwIfAborted();
        const wanted = this.#wanted[0];
        // The window opens by degrees, or the receiver would sit idle until all of it had been listed.
        const window = Math.min(LISTING_WINDOW, 2 * BATCH.entries + 8 * this.#settled);
        const canList = !this.#isListed && this.#count - this.#settled <= window - BATCH.entries;
        if (stream.writableNeedDrain) await once(stream, "drain", { signal });
        else if (canList && this.#wanted.length < BATCH.entries) await this.#list(listing);
        else if (wanted && this.#wanted.shift()) await this.#sendFile(...wanted);
        else if (this.#gatheredBytes > 0) this.#flush();
        else await once(this.#news, "news", { signal });
        if (this.#pacer.isDue) await this.#pacer.rest();
      }
    } finally {
      await listing.return(undefined);
    }
    if (this.#undeleted) throw this.#undeleted;
    const { files, failures, error } = this.#tally;
    const isRefused = files === 0 && (error === "path_protected" || error === "permission_denied");
    caller.conclude(failures === 0 ? "ok" : isRefused ? "refused" : "failed", this.#tally);
    stream.write(messageFrame(TransferFrame.done));
  }

  /** A second walk, only for the progress bar, so that the copying need not wait for it. */
  async #measure(orders: Message<"sendOrders">): Promise<void> {
    await sleep(MEASURE_AFTER_MS);
    const pacer = new Pacer();
    let total = 0;
    for await (const { entry } of walk(orders, this.paths)) {
      if (entry.kind === "file") total += entry.size;
      if (pacer.isDue) await pacer.rest();
      if (!this.stream.writable) return;
    }
    this.stream.write(messageFrame(TransferFrame.total, total));
  }

  async #list(listing: AsyncGenerator<Found>): Promise<void> {
    const entries = [];
    for (let chars = 0; entries.length < BATCH.entries && chars < BATCH.chars && !this.#isListed;) {
      const next = await listing.next();
      this.#isListed = next.done === true;
      if (next.done) break;
      const { entry, path } = next.value;
      this.#listed.set(this.#count++, next.value);
      entries.push(entry);
      if (entry.kind === "problem") this.#countFailure(entry.problem.code);
      chars += path.length + (entry.kind === "link" ? entry.target.length : 0);
    }
    this.stream.write(messageFrame(TransferFrame.entries, entries));
  }

  #onWanted(wanted: Message<"want">): void {
    if (this.#wanted.push(...wanted) > LISTING_WINDOW)
      throw new MeshError("bad_reply", "The receiver wants more than was listed.");
  }

  async #sendFile(number: number, offset: number): Promise<void> {
    const found = this.#listed.get(number);
    if (found?.entry.kind !== "file" || !found.stat || offset % CHUNK_BYTES !== 0 || offset > found.entry.size) {
      throw new MeshError("bad_reply", "The receiver wants something that was not listed.");
    }
    const { path, stat, entry } = found;
    this.#gather(messageFrame(TransferFrame.begin, number));
    let finish: Message<"finish">;
    try {
      const [hash, after] =
        entry.size <= CHUNK_BYTES ? this.#sendSmall(path, entry) : await this.#sendLarge(path, entry, offset);
      if (!isSame(stat, after)) throw changed(path, "so it was not copied");
      finish = { hash };
      found.wasSent = true;
      this.#tally.files++;
    } catch (error) {
      this.caller.signal.throwIfAborted();
      const problem = fileError(error, shown(path));
      this.#countFailure(problem.code);
      finish = { problem: problem.toJSON() };
    }
    this.#gather(messageFrame(TransferFrame.finish, finish));
  }

  #countFailure(code: string): void {
    this.#tally.failures++;
    this.#tally.error ??= code;
  }

  #gather(...pieces: Buffer[]): void {
    for (const piece of pieces) this.#gatheredBytes += piece.length;
    this.#gathered.push(...pieces);
    if (this.#gatheredBytes >= GATHER_BYTES) this.#flush();
  }

  #flush(): void {
    this.stream.write(Buffer.concat(this.#gathered.splice(0)));
    this.#gatheredBytes = 0;
  }

  #sendSmall(path: string, { size }: FileEntry): [string, Stats] {
    const fd = openSync(raw(path), READ_FLAGS);
    try {
      const buffer = Buffer.allocUnsafe(size + 1);
      // Files in /proc and the like claim a size that is not theirs.
      if (readSync(fd, buffer, 0, size + 1, 0) !== size) throw changed(path, "or is not the size that it claims");
      const bytes = buffer.subarray(0, size);
      if (size > 0) this.#gather(frameHeader(TransferFrame.data, size), bytes);
      return [new Checksum(this.#hashKey).update(bytes).digest(), fstatSync(fd)];
    } finally {
      closeSync(fd);
    }
  }

  async #sendLarge(path: string, { size, isSparse }: FileEntry, from: number): Promise<[string, Stats]> {
    const { stream } = this;
    const { signal } = this.caller;
    this.#flush();
    const file = await open(raw(path), READ_FLAGS);
    try {
      // The hash covers the part that the receiver already has, which is how a source that changed is noticed.
      const hash = new Checksum(this.#hashKey);
      await hashRange(file, 0, from, isSparse, hash, signal);
      for await (const { offset, bytes } of readRuns(file, from, size, isSparse, hash, signal)) {
        if (isSparse) stream.write(messageFrame(TransferFrame.seek, offset));
        writeBytes(stream, TransferFrame.data, bytes);
        if (stream.writableLength > 2 * CHUNK_BYTES) await once(stream, "drain", { signal });
      }
      return [hash.digest(), await file.stat()];
    } finally {
      await file.close();
    }
  }

  async #onStored({ upTo, failed }: Message<"stored">, isMove: boolean): Promise<void> {
    for (const kept = new Set(failed); this.#settled < Math.min(upTo, this.#count); this.#settled++) {
      const found = this.#listed.get(this.#settled);
      this.#listed.delete(this.#settled);
      if (!isMove || !found?.stat || kept.has(this.#settled) || (found.entry.kind === "file" && !found.wasSent))
        continue;
      try {
        if (found.entry.kind === "leave") rmdirSync(raw(found.path));
        else if (isSame(found.stat, lstatSync(raw(found.path)))) unlinkSync(raw(found.path));
        else throw changed(found.path, "so it was copied but not deleted");
      } catch (error) {
        // A folder stays when something in it was excluded or failed.
        if (errnoOf(error) !== "ENOTEMPTY") this.#undeleted ??= fileError(error, shown(found.path));
      }
      if (this.#pacer.isDue) await this.#pacer.rest();
    }
  }
}

function isSame(before: Version, after: Stats): boolean {
  // Deleting one name of a hard-linked file changes the others' ctime.
  const isUntouched = before.ctimeMs === after.ctimeMs || before.nlink !== after.nlink;
  return before.ino === after.ino && before.size === after.size && before.mtimeMs === after.mtimeMs && isUntouched;
}

function changed(path: string, consequence: string): MeshError {
  return new MeshError("file_changed", `${shown(path)} changed during the transfer, ${consequence}.`);
}
