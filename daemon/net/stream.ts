/**
 * A Duplex over a wire, with flow control of its own.
 *
 * The engine cannot cancel a read or a write that is waiting. So a sender never writes more than the receiver has given
 * it credit for, and the receiver always reads. No write waits for long, and the end of the wire always gets through.
 * An `end` frame is a half-close; the wire's own end means that the other side has let go of the stream.
 */
import { Duplex } from "node:stream";
import { MeshError } from "../api/errors.js";
import { FrameDecoder, frameHeader } from "../api/frames.js";
import type { Wire } from "./wire.js";

const Frame = { data: 0, end: 16, credit: 17 } as const;

/** What either side may send before it hears from the other. */
const FIRST_WINDOW = 128 * 1024;
/** Keeps the engine busy over a 200 ms round trip, and stays under its own window, so that its writes never block. */
const FULL_WINDOW = 1024 * 1024;
const OFFSET_BYTES = 6;
const MAX_PIECES = 4096;

type Callback = (error?: Error | null) => void;

export class MeshStream extends Duplex {
  /** Resolves when both halves of the wire are free. */
  readonly released: Promise<void>;

  readonly #inbox: Buffer[] = [];
  #received = 0;
  #consumed = 0;
  #granted = FIRST_WINDOW;
  #isReaderWaiting = false;
  #hasPeerEnded = false;
  #hasPeerGone = false;

  #outbox: Buffer[] = [];
  #control: Buffer[] = [];
  #sent = 0;
  #credit = FIRST_WINDOW;
  #onFlushed: Callback | undefined;
  #isPumping = false;
  #isLettingGo = false;

  constructor(
    private readonly wire: Wire,
    private readonly side: "caller" | "server",
  ) {
    // With no read-ahead, `consumed` is exactly what the reader took.
    super({ readableHighWaterMark: 0, writableHighWaterMark: 256 * 1024 });
    // Users act on `close`; an error must not need a listener while a stream changes hands.
    this.on("error", () => {});
    this.released = this.#receive();
  }

  override _read(): void {
    this.#isReaderWaiting = true;
    this.#deliver();
  }

  override _writev(chunks: { chunk: Buffer }[], callback: Callback): void {
    // A server may answer early and go. As its answer is still to be read, what is written meanwhile is dropped.
    if (this.#hasPeerGone) return void setImmediate(callback);
    for (const { chunk } of chunks) if (chunk.length > 0) this.#outbox.push(chunk);
    this.#onFlushed = callback;
    void this.#pump();
  }

  override _final(callback: Callback): void {
    this.#control.push(frameHeader(Frame.end, 0));
    void this.#pump();
    callback();
  }

  override _destroy(error: Error | null, callback: Callback): void {
    this.#inbox.length = 0;
    this.#letGo();
    callback(error);
  }

  /** As on a socket; Node's HTTP server calls it after the last reply. */
  destroySoon(): void {
    this.end(() => this.destroy());
  }

  async #receive(): Promise<void> {
    const decoder = new FrameDecoder((type, payload) => this.#onFrame(type, payload), 4096);
    try {
      for (let chunk; (chunk = await this.wire.read());) {
        if (this.destroyed) continue;
        try {
          decoder.push(chunk);
        } catch (error) {
          this.destroy(MeshError.from(error));
        }
        this.#deliver();
      }
    } catch {
      // A broken wire and an ended one mean the same here.
    }
    this.#hasPeerGone = true;
    this.#letGo();
    // A server must stop its work now, even when it is not reading.
    if (this.side === "server" && !this.writableEnded) this.destroy(cutShort());
    this.#deliver();
  }

  #onFrame(type: number, payload: Buffer): void {
    if (type === Frame.data) {
      this.#received += payload.length;
      if (this.#received > this.#granted || this.#hasPeerEnded) {
        throw new MeshError("bad_reply", "The other machine sent more than it was allowed to.");
      }
      // The window bounds bytes; this bounds the overhead of a peer that sends them one by one.
      if (this.#inbox.push(payload) > MAX_PIECES) this.#inbox.push(Buffer.concat(this.#inbox.splice(0)));
    } else if (type === Frame.end) {
      this.#hasPeerEnded = true;
    } else if (type === Frame.credit) {
      this.#credit = Math.max(this.#credit, payload.readUIntBE(0, OFFSET_BYTES));
      void this.#pump();
    }
  }

  #deliver(): void {
    if (!this.#isReaderWaiting || this.destroyed) return;
    const chunk = this.#inbox.shift();
    if (chunk) {
      this.#isReaderWaiting = false;
      this.#consumed += chunk.length;
      this.#grant();
      this.push(chunk);
    } else if (this.#hasPeerEnded) {
      this.#isReaderWaiting = false;
      this.push(null);
      this.#closeOnceGone();
    } else if (this.#hasPeerGone) {
      this.destroy(cutShort());
    }
  }

  #closeOnceGone(): void {
    const ended = new Promise((resolve) => this.once("end", resolve));
    void Promise.all([ended, this.released]).then(() => this.destroy());
  }

  #grant(): void {
    const window = Math.min(FULL_WINDOW, FIRST_WINDOW + this.#consumed);
    if (this.#consumed + window - this.#granted < window / 4) return;
    this.#granted = this.#consumed + window;
    const offset = Buffer.alloc(OFFSET_BYTES);
    offset.writeUIntBE(this.#granted, 0, OFFSET_BYTES);
    this.#control.push(frameHeader(Frame.credit, OFFSET_BYTES), offset);
    void this.#pump();
  }

  #letGo(): void {
    if (this.#isLettingGo) return;
    this.#isLettingGo = true;
    this.#outbox = [];
    void this.#pump();
  }

  async #pump(): Promise<void> {
    if (this.#isPumping) return;
    this.#isPumping = true;
    try {
      for (let batch; (batch = this.#nextBatch()).length > 0; this.#flushed()) await this.wire.write(batch);
    } catch {
      this.#isLettingGo = true;
      this.#outbox = [];
    }
    this.#isPumping = false;
    if (this.#isLettingGo) this.wire.finish();
    this.#flushed();
  }

  #flushed(): void {
    const callback = this.#onFlushed;
    if (!callback || this.#outbox.length > 0) return;
    this.#onFlushed = undefined;
    callback();
  }

  #nextBatch(): Buffer[] {
    const batch = this.#control;
    this.#control = [];
    const pieces: Buffer[] = [];
    const room = Math.min(this.#credit - this.#sent, this.wire.chunkBytes);
    let size = 0;
    for (let chunk; size < room && (chunk = this.#outbox.shift());) {
      const piece = chunk.subarray(0, room - size);
      if (piece.length < chunk.length) this.#outbox.unshift(chunk.subarray(piece.length));
      pieces.push(piece);
      size += piece.length;
    }
    this.#sent += size;
    return size > 0 ? batch.concat(frameHeader(Frame.data, size), pieces) : batch;
  }
}

function cutShort(): MeshError {
  return new MeshError("link_lost", "The stream to the other machine was cut short.");
}
