/**
 * Flow control for a session's data. Neither side ever pauses the stream, so a signal or an agent's request gets past
 * data that nobody is reading, and one direction cannot stall the other.
 */
import type { Duplex, Readable, Writable } from "node:stream";
import { MeshError } from "../../base/errors.js";
import { messageFrame, parseMessage, writeBytes } from "../../base/frames.js";
import { SessionFrame } from "./frames.js";

/** A sender pauses with this much unacknowledged. Its last chunk may go past it. */
const WINDOW_BYTES = 4 * 1024 * 1024;
const MAX_UNACKED_BYTES = 2 * WINDOW_BYTES;
const ACK_BYTES = WINDOW_BYTES / 8;

export class Sender {
  readonly #sources: Readable[] = [];
  #unacked = 0;

  constructor(private readonly stream: Duplex) {}

  /** Sends all that `source` gives, as frames of `type`. */
  add(type: number, source: Readable): void {
    this.#sources.push(source);
    source.on("data", (chunk: Buffer) => {
      if (this.stream.writable) writeBytes(this.stream, type, chunk);
      this.#unacked += chunk.length;
      if (this.#unacked >= WINDOW_BYTES) source.pause();
    });
  }

  onAck(payload: Buffer): void {
    const { bytes } = (parseMessage(payload) ?? {}) as { bytes?: unknown };
    if (typeof bytes !== "number" || bytes <= 0 || bytes > this.#unacked) {
      throw new MeshError("bad_reply", "An acknowledgement counts bytes that were not sent.");
    }
    this.#unacked -= bytes;
    if (this.#unacked < WINDOW_BYTES) for (const source of this.#sources) source.resume();
  }
}

export class Receiver {
  #unacked = 0;
  #passedOn = 0;

  constructor(private readonly stream: Duplex) {}

  /** Throws when the sender has overrun its window. */
  deliver(bytes: Buffer, queue: WriteQueue): void {
    this.#unacked += bytes.length;
    if (this.#unacked > MAX_UNACKED_BYTES) throw new MeshError("too_large", "A session's data overran its window.");
    queue.add(bytes);
  }

  createQueue(): WriteQueue {
    return new WriteQueue((count) => {
      this.#passedOn += count;
      if (this.#passedOn < ACK_BYTES || !this.stream.writable) return;
      this.stream.write(messageFrame(SessionFrame.ack, { bytes: this.#passedOn }));
      this.#unacked -= this.#passedOn;
      this.#passedOn = 0;
    });
  }
}

/** Data on its way to a writable. What has to wait is joined, so a trickle of single bytes costs only its size. */
export class WriteQueue {
  #destination: Writable | undefined;
  #isWriting = false;
  #waiting = Buffer.alloc(0);
  #length = 0;
  readonly #whenEmpty: (() => void)[] = [];

  /** `onWritten` also counts what a closed destination has refused. */
  constructor(private readonly onWritten: (count: number) => void) {}

  open(destination: Writable): this {
    this.#destination = destination;
    this.#next();
    return this;
  }

  add(bytes: Buffer): void {
    if (this.#destination && !this.#isWriting) return this.#write(this.#destination, bytes);
    const length = this.#length + bytes.length;
    if (length > this.#waiting.length) {
      const larger = Buffer.allocUnsafe(2 * length);
      this.#waiting.copy(larger, 0, 0, this.#length);
      this.#waiting = larger;
    }
    this.#length += bytes.copy(this.#waiting, this.#length);
  }

  /** Resolves once it is open, and all that was added has been written. */
  flushed(): Promise<void> {
    if (this.#destination && !this.#isWriting) return Promise.resolve();
    return new Promise((resolve) => this.#whenEmpty.push(resolve));
  }

  #write(destination: Writable, bytes: Buffer): void {
    this.#isWriting = true;
    destination.write(bytes, () => {
      this.#isWriting = false;
      this.onWritten(bytes.length);
      this.#next();
    });
  }

  #next(): void {
    const bytes = this.#waiting.subarray(0, this.#length);
    this.#waiting = Buffer.alloc(0);
    this.#length = 0;
    if (this.#destination && bytes.length > 0) this.#write(this.#destination, bytes);
    else for (const resolve of this.#whenEmpty.splice(0)) resolve();
  }
}
