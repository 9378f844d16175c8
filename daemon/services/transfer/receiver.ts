import type { Duplex } from "node:stream";
import { MeshError, type ErrorCode, type ErrorDetail } from "../../api/errors.js";
import { messageFrame } from "../../api/frames.js";
import type { Caller } from "../caller.js";
import { fileError, type Paths } from "../files/paths.js";
import { Checksum } from "./checksum.js";
import { CHUNK_BYTES } from "./content.js";
import { Destination } from "./destination.js";
import { confirmSame, LargeFile, storeSmall } from "./incoming-file.js";
import { Ledger, type Item } from "./ledger.js";
import type { Partials } from "./partials.js";
import {
  framesOf,
  LISTING_WINDOW,
  Pacer,
  read,
  shown,
  SourceError,
  TransferFrame,
  type Entry,
  type FileEntry,
  type Message,
} from "./protocol.js";

const PROGRESS_MS = 200;
const MAX_SYNCING = 32;
const MAX_FAILURES_NAMED = 20;

interface Arriving {
  item: Item;
  path: string;
  entry: FileEntry;
  position: number;
  isResumed: boolean;
  pieces: Buffer[];
  large?: LargeFile;
  release?: () => void;
}

/** The destination's end of a transfer. */
export class Receiver {
  readonly #ledger = new Ledger();
  readonly #syncing = new Set<Promise<void>>();
  readonly #pacer = new Pacer();
  readonly #progress: Message<"progress"> = {
    ...{ files: 0, unchanged: 0, bytesDone: 0, bytesTotal: null, bytesSent: 0 },
    ...{ failures: [], failureCount: 0, needsAnotherPass: false, isFinal: false },
  };

  #arriving: Arriving | undefined;
  #settling = Promise.resolve();

  constructor(
    private readonly stream: Duplex,
    private readonly caller: Caller,
    private readonly paths: Paths,
    private readonly partials: Partials,
  ) {}

  async run(onOrders: () => void): Promise<void> {
    const { stream, caller } = this;
    const report = (): unknown =>
      stream.writable &&
      !stream.writableNeedDrain &&
      stream.write(messageFrame(TransferFrame.progress, this.#progress));
    const reporter = setInterval(report, PROGRESS_MS);
    let job: { orders: Message<"receiveOrders">; destination: Destination } | undefined;
    try {
      for await (const frames of framesOf(stream)) {
        for (const [type, payload] of frames) {
          caller.signal.throwIfAborted();
          if (!job) {
            const orders = read("receiveOrders", payload);
            onOrders();
            caller.begin({ path: orders.path, names: orders.names.slice(0, 20).join(", ") });
            const path = await this.paths.resolve(orders.path, { caller });
            job = { orders, destination: new Destination(orders, path, this.paths, this.partials) };
          } else if (type === TransferFrame.done) {
            return this.#conclude(job.destination);
          } else {
            const waiting = this.#onFrame(type, payload, job.orders, job.destination);
            if (waiting) await waiting;
            if (this.#pacer.isDue) await this.#pacer.rest();
          }
        }
        this.#settleSoon(job?.orders.durable ?? false);
      }
      throw new MeshError("link_lost", "The sender has gone.");
    } finally {
      clearInterval(reporter);
      // A large file's beginning stays, to be resumed.
      await this.#arriving?.large?.close().catch(() => {});
      this.#arriving?.release?.();
    }
  }

  /** The sender's last word, once it has heard that all is stored and has deleted what was moved. */
  #conclude(destination: Destination): void {
    if (this.#ledger.size > 0 || !destination.isComplete) throw senseless("ended early");
    const { files, unchanged, bytesSent, failureCount } = this.#progress;
    if (failureCount === 0) destination.markFinished();
    this.caller.conclude(failureCount > 0 ? "failed" : "ok", {
      files,
      unchanged,
      bytes: bytesSent,
      failures: failureCount,
    });
    this.stream.write(messageFrame(TransferFrame.progress, { ...this.#progress, isFinal: true }));
  }

  #onFrame(
    type: number,
    payload: Buffer,
    orders: Message<"receiveOrders">,
    destination: Destination,
  ): Promise<void> | undefined {
    if (type === TransferFrame.data) return this.#onData(payload);
    if (type === TransferFrame.entries) return this.#onEntries(read("entries", payload), destination);
    if (type === TransferFrame.begin) return this.#onBegin(read("count", payload), orders.hashKey);
    if (type === TransferFrame.seek) return this.#onSeek(read("count", payload));
    if (type === TransferFrame.finish) return this.#onFinish(read("finish", payload), orders);
    if (type === TransferFrame.total) this.#progress.bytesTotal = read("count", payload);
    if (type !== TransferFrame.error) return undefined;
    const { code, message, suggestion } = read("error", payload);
    throw new SourceError(code as ErrorCode, message, { suggestion });
  }

  async #onEntries(entries: Entry[], destination: Destination): Promise<void> {
    if (this.#ledger.size + entries.length > LISTING_WINDOW) throw senseless("listed too far ahead");
    const wanted: Message<"want"> = [];
    for (const entry of entries) {
      const item: Item = { state: "failed" };
      try {
        if (entry.kind === "problem") this.#note("source", entry.problem);
        else this.#plan(item, entry, destination);
      } catch (error) {
        if (MeshError.from(error).is("bad_reply")) throw error;
        this.#fail(item, error);
      }
      const number = this.#ledger.add(item);
      if (item.file) wanted.push([number, item.file.offset]);
      if (this.#pacer.isDue) await this.#pacer.rest();
    }
    if (wanted.length > 0) this.stream.write(messageFrame(TransferFrame.want, wanted));
  }

  #plan(item: Item, entry: Exclude<Entry, { kind: "problem" }>, destination: Destination): void {
    const plan = destination.plan(entry);
    item.root = destination.finishedRoot;
    if ("path" in plan) item.path = plan.path;
    if (plan.action === "close") item.finish = plan.finish;
    if (plan.action === "made") this.#progress.files++;
    if (plan.action === "unchanged") this.#progress.unchanged++;
    if (plan.action === "unchanged" && entry.kind === "file") this.#progress.bytesDone += entry.size;
    if (plan.action === "compare" && entry.kind === "file") {
      item.isCompared = true;
      item.file = { entry, offset: entry.size > CHUNK_BYTES ? entry.size - (entry.size % CHUNK_BYTES) : 0 };
    }
    if (plan.action === "receive" && entry.kind === "file") {
      item.file = { entry, offset: entry.size > CHUNK_BYTES ? this.partials.resumableBytes(plan.path, entry) : 0 };
    }
    item.state = item.file ? "waiting" : plan.action === "inFailedFolder" ? "failed" : "stored";
  }

  #onBegin(number: number, hashKey: string): Promise<void> | undefined {
    const item = this.#ledger.get(number);
    if (this.#arriving || !item?.file || !item.path) throw senseless("sent a file that was not wanted");
    const { entry, offset } = item.file;
    item.file = undefined;
    const arriving: Arriving = (this.#arriving = {
      item,
      path: item.path,
      entry,
      position: offset,
      isResumed: offset > 0,
      pieces: [],
    });
    this.#progress.bytesDone += offset;
    if (entry.size <= CHUNK_BYTES || item.isCompared) return undefined;
    const openLarge = async (): Promise<void> => {
      arriving.release = await this.partials.claim(arriving.path, entry, (reason) => this.#stop(reason));
      arriving.large = await LargeFile.open(arriving.path, entry, offset, new Checksum(hashKey), this.caller.signal);
    };
    return openLarge().catch((error: unknown) => this.#abandon(arriving, error));
  }

  #stop(reason: MeshError): void {
    if (this.stream.writable) this.stream.end(messageFrame(TransferFrame.error, reason));
    setTimeout(() => this.stream.destroy(), 100);
  }

  #onData(bytes: Buffer): Promise<void> | undefined {
    const arriving = this.#advance(bytes.length);
    this.#progress.bytesSent += bytes.length;
    if (arriving.item.state === "failed" || arriving.item.isCompared) return undefined;
    if (arriving.large) return arriving.large.write(bytes)?.catch((error: unknown) => this.#abandon(arriving, error));
    if (arriving.pieces.push(bytes) > 1024) arriving.pieces = [Buffer.concat(arriving.pieces)];
    return undefined;
  }

  #onSeek(offset: number): Promise<void> | undefined {
    const arriving = this.#advance(offset - (this.#arriving?.position ?? 0));
    if (!arriving.entry.isSparse) throw senseless("skipped part of a file");
    return arriving.large?.seek(offset).catch((error: unknown) => this.#abandon(arriving, error));
  }

  #advance(count: number): Arriving {
    const arriving = this.#arriving;
    if (!arriving || count < 0 || arriving.position + count > arriving.entry.size)
      throw senseless("sent more than it listed");
    arriving.position += count;
    this.#progress.bytesDone += count;
    return arriving;
  }

  #onFinish(finish: Message<"finish">, orders: Message<"receiveOrders">): Promise<void> | undefined {
    const arriving = this.#advance((this.#arriving?.entry.size ?? 0) - (this.#arriving?.position ?? 0));
    const { item, path, entry, large } = arriving;
    const stored = (): void => {
      item.state = "stored";
      this.#progress.files++;
    };
    if ("problem" in finish && item.state !== "failed") this.#note("source", finish.problem);
    if (entry.size > CHUNK_BYTES && !item.isCompared) {
      const placed =
        "hash" in finish && large ? large.finish(finish.hash, orders).then(stored) : this.#abandon(arriving);
      return placed
        .catch((error: unknown) => this.#abandon(arriving, error))
        .then(() => {
          this.partials.discard(path);
          arriving.release?.();
          this.#arriving = undefined;
        });
    }

    this.#arriving = undefined;
    if ("problem" in finish) return void (item.state = "failed");
    if (item.isCompared)
      return confirmSame(path, entry, finish.hash, orders, this.caller.signal).then(stored, (error: unknown) =>
        this.#fail(item, error),
      );
    try {
      const syncing: Promise<void> | undefined = storeSmall(path, entry, arriving.pieces, finish.hash, orders)
        ?.then(stored, (error: unknown) => this.#fail(item, error, { mayStop: false }))
        .finally(() => syncing && this.#syncing.delete(syncing) && this.#settleSoon(true));
      if (!syncing) return void stored();
      return this.#syncing.add(syncing).size >= MAX_SYNCING ? Promise.race(this.#syncing) : undefined;
    } catch (error) {
      return void this.#fail(item, error);
    }
  }

  /** Gives up on a large file. The rest of its bytes are read and dropped. */
  async #abandon(arriving: Arriving, error?: unknown): Promise<void> {
    this.caller.signal.throwIfAborted();
    await arriving.large?.close();
    arriving.large = undefined;
    arriving.item.state = "failed";
    this.partials.discard(arriving.path);
    if (error === undefined) return;
    if (arriving.isResumed) this.#progress.needsAnotherPass = true;
    this.#fail(arriving.item, error);
  }

  #fail(item: Item, cause: unknown, { mayStop = true } = {}): void {
    const error = fileError(cause, shown(item.path ?? ""));
    item.state = "failed";
    // Every later file would fail too.
    if (error.is("disk_full") && mayStop) throw error;
    this.#note("dest", error.toJSON());
  }

  #note(side: "source" | "dest", problem: ErrorDetail): void {
    if (this.#progress.failureCount++ < MAX_FAILURES_NAMED)
      this.#progress.failures.push({ side, ...problem, message: problem.message.slice(0, 8000) });
  }

  #settleSoon(isDurable: boolean): void {
    if (this.#ledger.isHeldUp) return;
    this.#settling = this.#settling
      .then(() => this.#ledger.settle(isDurable))
      .then(
        (stored) =>
          void (stored && this.stream.writable && this.stream.write(messageFrame(TransferFrame.stored, stored))),
      )
      .catch((error: unknown) => this.#stop(MeshError.from(error)));
  }
}

function senseless(what: string): MeshError {
  return new MeshError("bad_reply", `The sender ${what}.`);
}
