/** Keeping the start and the end of output of any size. */
import { isUtf8 } from "node:buffer";
import { joinEnds } from "../../base/text.js";
import { fromWholeCharacter, toWholeCharacter } from "../../base/utf8.js";

/** The last `capacity` bytes added. */
export class Tail {
  /** Counts the bytes that no longer fit. */
  dropped = 0;
  #buffer = Buffer.alloc(0);
  #length = 0;

  constructor(private readonly capacity: number) {}

  add(bytes: Buffer): void {
    const fresh = bytes.subarray(Math.max(0, bytes.length - this.capacity));
    this.dropped += bytes.length - fresh.length;
    if (this.#length + fresh.length > this.#buffer.length) this.#makeRoom(fresh.length);
    this.#length += fresh.copy(this.#buffer, this.#length);
  }

  /** Returns the bytes and empties the tail. */
  take(): Buffer {
    const excess = Math.max(0, this.#length - this.capacity);
    const kept = this.#buffer.subarray(excess, this.#length);
    this.dropped += excess;
    this.#buffer = Buffer.alloc(0);
    this.#length = 0;
    return kept;
  }

  /** Grows to twice the capacity, then slides, so that each byte is moved about once. */
  #makeRoom(needed: number): void {
    const kept = Math.min(this.#length, this.capacity);
    const size = Math.min(2 * (kept + needed), 2 * this.capacity);
    const buffer = size > this.#buffer.length ? Buffer.allocUnsafe(size) : this.#buffer;
    this.#buffer.copy(buffer, 0, this.#length - kept, this.#length);
    this.dropped += this.#length - kept;
    this.#buffer = buffer;
    this.#length = kept;
  }
}

/** Room for the "bytes left out" line. */
const MARK_BYTES = 64;

/** Text of at most `maxBytes`, cut between characters. */
export class EndsOfText {
  readonly #half: number;
  readonly #head: Tail;
  readonly #tail: Tail;
  #headBytes = 0;
  #total = 0;

  constructor(private readonly maxBytes: number) {
    this.#half = Math.floor(maxBytes / 2);
    this.#head = new Tail(this.#half);
    this.#tail = new Tail(maxBytes - this.#half);
  }

  add(bytes: Buffer): void {
    const forHead = bytes.subarray(0, this.#half - this.#headBytes);
    this.#head.add(forHead);
    this.#tail.add(bytes.subarray(forHead.length));
    this.#headBytes += forHead.length;
    this.#total += bytes.length;
  }

  /** Records a gap: the sender dropped `count` bytes here. */
  skip(count: number): void {
    this.#tail.take();
    this.#headBytes = this.#half;
    this.#total += count;
  }

  /** `invalidUtf8` says that the text has U+FFFD in place of some bytes. */
  result(): { text: string; omittedBytes: number; invalidUtf8: boolean } {
    const head = this.#head.take();
    const tail = this.#tail.take();
    if (head.length + tail.length === this.#total) {
      const whole = Buffer.concat([head, tail]);
      return { text: whole.toString(), omittedBytes: 0, invalidUtf8: !isUtf8(whole) };
    }
    const room = Math.floor((this.maxBytes - MARK_BYTES) / 2);
    const start = toWholeCharacter(head.subarray(0, room));
    const end = fromWholeCharacter(tail.subarray(-room));
    const omittedBytes = this.#total - start.length - end.length;
    const text = joinEnds(start.toString(), omittedBytes, end.toString());
    return { text, omittedBytes, invalidUtf8: !isUtf8(start) || !isUtf8(end) };
  }
}
