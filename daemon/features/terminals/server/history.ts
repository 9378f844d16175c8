import { MAX_SEQUENCE_BYTES, wholeLength } from "../../../base/terminal-text/escapes.js";

/** At least this much is kept, and at most twice as much. */
const SCROLLBACK_BYTES = 1024 * 1024;

/**
 * A terminal's newest output. A sequence number is a count of bytes since the terminal opened. `start` and `settled`
 * never fall inside a character or an escape sequence, which is what lets each read stand alone.
 */
export class History {
  settled: number;
  end: number;
  readonly #buffer = Buffer.allocUnsafe(2 * SCROLLBACK_BYTES);

  constructor(public start = 0) {
    this.settled = start;
    this.end = start;
  }

  append(bytes: Buffer): void {
    for (let at = 0; at < bytes.length;) {
      if (this.end - this.start === this.#buffer.length) this.#dropOlderHalf();
      const copied = bytes.copy(this.#buffer, this.end - this.start, at);
      at += copied;
      this.end += copied;
      this.settled += wholeLength(this.slice(this.settled, this.end));
    }
  }

  /** Valid only until the next `append`. */
  slice(from: number, to: number): Buffer {
    return this.#buffer.subarray(Math.max(from - this.start, 0), Math.max(Math.min(to, this.end) - this.start, 0));
  }

  /** The last place at or before `sequence` where the output can be cut. */
  cutBefore(sequence: number): number {
    if (sequence >= this.settled) return this.settled;
    const from = Math.max(this.start, sequence - MAX_SEQUENCE_BYTES);
    return from + wholeLength(this.slice(from, sequence));
  }

  #dropOlderHalf(): void {
    const start = this.cutBefore(this.end - SCROLLBACK_BYTES);
    this.#buffer.copyWithin(0, start - this.start);
    this.start = start;
  }
}
