import { EventEmitter, once } from "node:events";
import type { Duplex } from "node:stream";
import { onAbort } from "../../../../base/async.js";
import { MeshError, type ErrorCode } from "../../../../base/errors.js";
import { frameHeader, messageFrame } from "../../../../base/frames.js";
import type { Caller } from "../../../../rpc/caller.js";
import { attempt } from "../../../../state/notes.js";
import type { Change } from "../../api.js";
import { noProgress, read } from "../../messages.js";
import { framesOf, nextFrames, TransferFrame, type Frames } from "../../protocol.js";
import { SourceError, type Transfers } from "../serve.js";
import type { Step } from "./store.js";
import type { Resolved } from "./target.js";
import type { Thread } from "../threads.js";

const PROGRESS_MS = 200;
/** How much is gathered for the thread. Each frame has a fixed cost too, since it may be empty. */
const BATCH = { bytes: 2 * 1024 * 1024, bytesAFrame: 256 };
/** Fits in a message however long the paths are. */
const CHANGES_A_FRAME = 32;

/** The destination's end of a transfer. It checks the sender's frames, and passes them to a `Store` in batches. */
export class Receiver {
  readonly #stopper = new AbortController();
  readonly #events = new EventEmitter();
  readonly #steps: Step[] = [];
  readonly #data: Buffer[] = [];
  #stage = Buffer.from(new SharedArrayBuffer(0));
  #batchBytes = 0;
  #storing: Promise<void> | undefined;
  #progress = noProgress();

  constructor(
    private readonly stream: Duplex,
    private readonly caller: Caller,
    private readonly transfers: Transfers,
  ) {}

  /** The sender's frames come on `direct` if there is one, and otherwise after the caller's request. */
  async run(onRequest: () => void, direct?: Duplex): Promise<void> {
    const { caller } = this;
    const { threads, writers, state, partialsFolder, userHome } = this.transfers;
    const signal = AbortSignal.any([caller.signal, this.#stopper.signal]);
    const frames = framesOf(this.stream);
    const [[, payload], ...rest] = await nextFrames(frames);
    const request = read("receiveRequest", payload);
    onRequest();
    const { delete: deletes, dryRun } = request.sync ?? {};
    // These tell the caller what is in the destination.
    if (deletes || dryRun) caller.authorize({ reads: true });
    // The hashes of a file's blocks tell something of its content.
    const mayUseDelta = request.sync !== undefined && attempt(() => caller.authorize({ reads: true }));
    const sync = request.sync && { sync: true, delete: deletes, dryRun };
    caller.begin({ path: request.path, names: request.names.slice(0, 20).join(", "), ...sync });
    const reporter = setInterval(() => this.#report(), PROGRESS_MS);
    this.stream.once("close", () => clearInterval(reporter));
    try {
      const resolved = await this.#resolve(request.path);
      this.#progress.destPath = resolved.own;
      this.#report();
      const { port: claims, close } = writers.serve((reason) => this.#stopper.abort(reason));
      const work = async (thread: Thread): Promise<void> => {
        const setup = { request, callerId: caller.id, resolved, state, partialsFolder, userHome, mayUseDelta, claims };
        await thread.call("openStore", [setup], [claims]);
        // On a slow link a batch would take too long to fill.
        const flusher = setInterval(() => void this.#store(thread, signal), PROGRESS_MS);
        onAbort(signal, () => clearInterval(flusher));
        await new Promise<void>((resolve, reject) => {
          onAbort(signal, () => reject(MeshError.from(signal.reason)));
          this.#receive(thread, rest, direct ? framesOf(direct) : frames, signal).then(resolve, reject);
        }).finally(() => this.#stopper.abort());
      };
      await threads.use({ id: caller.id, signal, folder: caller.folder }, work, close);
    } finally {
      clearInterval(reporter);
    }
  }

  async #resolve(typed: string): Promise<Resolved> {
    const { caller } = this;
    const { paths } = this.transfers;
    const own = await paths.resolve(typed, { caller, followLast: false });
    try {
      return { own, followed: await paths.resolve(typed, { caller }) };
    } catch (error) {
      // A link that leads nowhere can still be replaced.
      if (MeshError.from(error).is("file_not_found", "invalid_argument")) return { own };
      throw error;
    }
  }

  async #receive(thread: Thread, first: [number, Buffer][], frames: Frames, signal: AbortSignal): Promise<void> {
    // What arrived before a lost link need not be sent again.
    const failAfterStoring = async (error: unknown): Promise<never> => {
      await this.#storeAll(thread, signal);
      throw error;
    };
    for (let next = first; ; next = await nextFrames(frames).catch(failAfterStoring)) {
      signal.throwIfAborted();
      for (const [type, payload] of next) {
        if (type !== TransferFrame.done && type !== TransferFrame.error) {
          this.#gather(type, payload);
          continue;
        }
        await this.#storeAll(thread, signal);
        signal.throwIfAborted();
        if (type === TransferFrame.done) return this.#conclude(thread, signal);
        const { code, message, suggestion } = read("error", payload);
        throw new SourceError(code as ErrorCode, message, { suggestion });
      }
      if (this.#isBatchDue) void this.#store(thread, signal);
      while (this.#batchBytes >= BATCH.bytes) await once(this.#events, "taken", { signal });
    }
  }

  /** The middle of a file waits for a full batch, since each hand-over wakes two threads. */
  get #isBatchDue(): boolean {
    return this.#batchBytes >= BATCH.bytes || this.#steps.some(({ type }) => type !== "data");
  }

  #gather(type: number, payload: Buffer): void {
    const steps = this.#steps;
    const last = steps.at(-1);
    this.#batchBytes += payload.length + BATCH.bytesAFrame;
    if (type === TransferFrame.data) {
      this.#data.push(payload);
      if (last?.type === "data") last.value += payload.length;
      else steps.push({ type: "data", value: payload.length });
    } else if (type === TransferFrame.reuse) {
      const value = read("reuse", payload);
      this.#batchBytes += value[1];
      steps.push({ type: "reuse", value });
    } else if (type === TransferFrame.entries) steps.push({ type: "entries", value: payload });
    else if (type === TransferFrame.begin) steps.push({ type: "begin", value: read("count", payload) });
    else if (type === TransferFrame.seek) steps.push({ type: "seek", value: read("count", payload) });
    else if (type === TransferFrame.total) steps.push({ type: "total", value: read("count", payload) });
    else if (type === TransferFrame.finish) steps.push({ type: "finish", value: read("finish", payload) });
  }

  async #storeAll(thread: Thread, signal: AbortSignal): Promise<void> {
    await this.#storing;
    await this.#store(thread, signal);
  }

  /** Stores what has been gathered, and then each batch that has come due meanwhile. A failure stops the transfer. */
  #store(thread: Thread, signal: AbortSignal): Promise<void> | undefined {
    const storeBatches = async (): Promise<void> => {
      try {
        do {
          await this.#storeBatch(thread);
          if (this.stream.writableNeedDrain) await once(this.stream, "drain", { signal });
        } while (this.#isBatchDue && !signal.aborted);
      } catch (error) {
        this.#stopper.abort(error);
      }
      this.#storing = undefined;
    };
    if (this.#batchBytes > 0 && !signal.aborted) this.#storing ??= storeBatches();
    return this.#storing;
  }

  async #storeBatch(thread: Thread): Promise<void> {
    const { stream } = this;
    const taking = thread.call("take", [this.#steps.splice(0), this.#stageData()]);
    this.#batchBytes = 0;
    this.#events.emit("taken");
    const { signatures, wanted, stored, progress, changes } = await taking;
    this.#progress = progress;
    this.#reportChanges(changes);
    for (const payload of stream.writable ? signatures : [])
      stream.write(Buffer.concat([frameHeader(TransferFrame.blocks, payload.length), payload]));
    if (wanted.length > 0 && stream.writable) stream.write(messageFrame(TransferFrame.want, wanted));
    if (stored && stream.writable) stream.write(messageFrame(TransferFrame.stored, stored));
  }

  /** One batch is with the thread at a time, so each goes in the same memory. Fresh memory costs more than the copy. */
  #stageData(): Buffer {
    const pieces = this.#data.splice(0);
    const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
    if (length > this.#stage.length) this.#stage = Buffer.from(new SharedArrayBuffer(2 * length));
    let at = 0;
    // Into shared memory, `fill` is a plain copy, where `set` goes a word or a byte at a time.
    for (const piece of pieces) {
      this.#stage.fill(piece, at, at + piece.length);
      at += piece.length;
    }
    return this.#stage;
  }

  #report(): void {
    const { stream } = this;
    if (stream.writable && !stream.writableNeedDrain)
      stream.write(messageFrame(TransferFrame.progress, this.#progress));
  }

  #reportChanges(changes: Change[]): void {
    for (let at = 0; at < changes.length && this.stream.writable; at += CHANGES_A_FRAME)
      this.stream.write(messageFrame(TransferFrame.changes, changes.slice(at, at + CHANGES_A_FRAME)));
  }

  async #conclude(thread: Thread, signal: AbortSignal): Promise<void> {
    await thread.call("concludeStore", []);
    let deleted = 0;
    for (let isDone = false; !isDone;) {
      signal.throwIfAborted();
      const removed = await thread.call("remove", []);
      isDone = removed.isDone;
      deleted += removed.changes.length;
      if (deleted > 0) this.caller.note({ deleted });
      this.#progress = removed.progress;
      this.#reportChanges(removed.changes);
      if (this.stream.writableNeedDrain) await once(this.stream, "drain", { signal });
    }
    const { files, unchanged, bytesSent, failureCount } = this.#progress;
    const detail = { files, unchanged, bytes: bytesSent, failures: failureCount };
    this.caller.conclude(failureCount > 0 ? "failed" : "ok", detail);
    this.stream.write(messageFrame(TransferFrame.progress, { ...this.#progress, isFinal: true }));
  }
}
