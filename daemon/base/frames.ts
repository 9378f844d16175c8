/**
 * The framing of every mesh stream: a type byte, a 32-bit big-endian length, then the payload.
 * Types below 16 carry plain bytes and may be split or joined freely. The others carry one whole message.
 */
import type { Writable } from "node:stream";
import { MeshError, tryParseJson } from "./errors.js";
import { exactSize } from "./text.js";

export const STREAM_PROTOCOL = "mesh-stream";
/** The name under which a hello says that its daemon holds resumable streams. */
export const RESUME_FEATURE = "resume";

export const HEADER_BYTES = 5;
export const FIRST_MESSAGE_TYPE = 16;
/** Holds the largest command line and environment that a system will run. */
const MAX_MESSAGE_BYTES = 1024 * 1024;

export function frameHeader(type: number, length: number): Buffer {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header.writeUInt8(type);
  header.writeUInt32BE(length, 1);
  return header;
}

export function messageFrame(type: number, message: unknown = {}): Buffer {
  const payload = Buffer.from(JSON.stringify(message));
  return Buffer.concat([frameHeader(type, payload.length), payload]);
}

/** Writes a frame of plain bytes without copying them. Returns false when the caller should wait for `drain`. */
export function writeBytes(stream: Writable, type: number, bytes: Buffer): boolean {
  stream.cork();
  stream.write(frameHeader(type, bytes.length));
  stream.write(bytes);
  stream.uncork();
  return !stream.writableNeedDrain || stream.writableLength < stream.writableHighWaterMark;
}

export function parseMessage(payload: Buffer): unknown {
  const message = tryParseJson(payload.toString());
  if (message === undefined) throw new MeshError("bad_reply", "A stream carried a message that is not JSON.");
  return message;
}

/** Holds at most one message, whatever lengths the sender claims. */
export class FrameDecoder {
  readonly #header = Buffer.alloc(HEADER_BYTES);
  #headerFill = 0;
  #remaining = 0;
  #message: Buffer | undefined;

  constructor(
    private readonly onFrame: (type: number, payload: Buffer) => void,
    private readonly maxMessageBytes = MAX_MESSAGE_BYTES,
  ) {}

  /** Throws when a message is too large, or when `onFrame` does. */
  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length;) {
      if (this.#headerFill < HEADER_BYTES) {
        const copied = chunk.copy(this.#header, this.#headerFill, at);
        at += copied;
        this.#headerFill += copied;
        if (this.#headerFill < HEADER_BYTES) return;
        this.#begin();
      }
      const type = this.#header.readUInt8();
      const piece = chunk.subarray(at, at + this.#remaining);
      if (this.#message) piece.copy(this.#message, this.#message.length - this.#remaining);
      at += piece.length;
      this.#remaining -= piece.length;
      if (this.#remaining === 0) this.#headerFill = 0;
      if (!this.#message && piece.length > 0) this.onFrame(type, piece);
      if (this.#message && this.#remaining === 0) this.onFrame(type, this.#message);
    }
  }

  #begin(): void {
    this.#remaining = this.#header.readUInt32BE(1);
    const isMessage = this.#header.readUInt8() >= FIRST_MESSAGE_TYPE;
    if (isMessage && this.#remaining > this.maxMessageBytes) {
      const limit = exactSize(this.maxMessageBytes);
      throw new MeshError("too_large", `A message of ${this.#remaining} bytes is over the limit of ${limit}.`);
    }
    this.#message = isMessage ? Buffer.alloc(this.#remaining) : undefined;
  }
}

/** Calls `onFrame` for each frame of `stream`, and `onError` when a frame is too large or `onFrame` throws. */
export function readFrames(
  stream: NodeJS.ReadableStream,
  onFrame: (type: number, payload: Buffer) => void,
  onError: (error: MeshError) => void,
  maxMessageBytes?: number,
): void {
  const decoder = new FrameDecoder(onFrame, maxMessageBytes);
  stream.on("data", (chunk: Buffer) => {
    try {
      decoder.push(chunk);
    } catch (error) {
      onError(MeshError.from(error));
    }
  });
}
