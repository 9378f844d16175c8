import { MeshError } from "../base/errors.js";

/** The window bounds bytes; this bounds the overhead of a peer that sends them one by one. */
const MAX_PIECES = 4096;

/** A stream's incoming bytes, from the first that its reader has not taken to the last that has arrived. */
export class Inbox {
  /** Offsets in the stream: `consumed <= received <= granted`. */
  consumed = 0;
  received = 0;
  /** Known once the sender has ended its half. */
  total: number | undefined;
  readonly #pieces: Buffer[] = [];

  constructor(public granted: number) {}

  get isComplete(): boolean {
    return this.received === this.total;
  }

  /** Returns whether any of it was new: a sender that changes carrier repeats what was not yet confirmed. */
  accept(offset: number, bytes: Buffer): boolean {
    if (offset > this.received || offset + bytes.length > Math.min(this.granted, this.total ?? Infinity)) {
      throw new MeshError("bad_reply", "The other machine sent more than it was allowed to.");
    }
    const fresh = bytes.subarray(this.received - offset);
    if (fresh.length === 0) return false;
    this.received += fresh.length;
    // A small slice that has to wait must not keep the whole of its buffer alive.
    const isSmallSlice = this.#pieces.length > 0 && 4 * fresh.length < fresh.buffer.byteLength;
    this.#pieces.push(isSmallSlice ? Buffer.from(new Uint8Array(fresh).buffer) : fresh);
    if (this.#pieces.length > MAX_PIECES) this.#pieces.push(Buffer.concat(this.#pieces.splice(0)));
    return true;
  }

  take(): Buffer | undefined {
    const piece = this.#pieces.shift();
    this.consumed += piece?.length ?? 0;
    return piece;
  }

  clear(): void {
    this.#pieces.length = 0;
  }
}
