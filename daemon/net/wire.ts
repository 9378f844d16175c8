/** The transport under a mesh stream: one QUIC stream, or its stand-in within this process. */
export interface Wire {
  /** The most bytes to pass to one `write`. */
  readonly chunkBytes: number;
  /** Slower than compressing. */
  readonly isSlow: boolean;
  /** Null at the end. */
  read(): Promise<Buffer | null>;
  write(pieces: Buffer[]): Promise<void>;
  finish(): void;
}

export const OFFSET_BYTES = 6;

export function encodeOffsets(...offsets: number[]): Buffer {
  const bytes = Buffer.alloc(OFFSET_BYTES * offsets.length);
  offsets.forEach((offset, index) => bytes.writeUIntBE(offset, index * OFFSET_BYTES, OFFSET_BYTES));
  return bytes;
}

export function decodeOffsets(bytes: Buffer): number[] {
  return Array.from({ length: bytes.length / OFFSET_BYTES }, (_, index) =>
    bytes.readUIntBE(index * OFFSET_BYTES, OFFSET_BYTES),
  );
}

/** Two ends of a wire in memory. The streams' own windows bound what it holds. */
export function wirePair(): [Wire, Wire] {
  const there = new Queue();
  const back = new Queue();
  const end = (inbox: Queue, outbox: Queue): Wire => ({
    chunkBytes: 1024 * 1024,
    isSlow: false,
    read: () => inbox.take(),
    // Yielding to the event loop keeps a fast producer from starving everything else.
    write: (pieces) => new Promise((resolve) => setImmediate(resolve, outbox.put(pieces))),
    finish: () => outbox.put([null]),
  });
  return [end(back, there), end(there, back)];
}

class Queue {
  readonly #items: (Buffer | null)[] = [];
  #wake: (() => void) | undefined;

  put(items: (Buffer | null)[]): void {
    for (const item of items) this.#items.push(item);
    this.#wake?.();
  }

  async take(): Promise<Buffer | null> {
    while (this.#items.length === 0) await new Promise<void>((resolve) => (this.#wake = resolve));
    return this.#items.shift() ?? null;
  }
}
