/** The transport under a mesh stream: one QUIC stream, or its stand-in within this process. */
export interface Wire {
  /** The most bytes to pass to one `write`. */
  readonly chunkBytes: number;
  /** Slower than compressing. */
  readonly isSlow: boolean;
  /** Null when the other side has finished. Rejects when the link is lost. */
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

export interface MemoryWire extends Wire {
  /** As when this end's link closes: nothing more passes, and its reads fail. */
  cut(): void;
}

/** Two ends of a wire in memory. The streams' own windows bound what it holds. */
export function wirePair(): [MemoryWire, MemoryWire] {
  const there = new Queue();
  const back = new Queue();
  let isCut = false;
  const send = (outbox: Queue, items: (Buffer | null)[]): void => outbox.put(isCut ? [] : items);
  const end = (inbox: Queue, outbox: Queue): MemoryWire => ({
    chunkBytes: 1024 * 1024,
    isSlow: false,
    read: () => inbox.take(),
    // Yielding to the event loop keeps a fast producer from starving everything else.
    write: (pieces) => new Promise((resolve) => setImmediate(resolve, send(outbox, pieces))),
    finish: () => send(outbox, [null]),
    cut() {
      isCut = true;
      inbox.put([new Error("The link has closed.")]);
    },
  });
  return [end(back, there), end(there, back)];
}

/** For one reader. An error is thrown at the reader in its turn. */
export class Queue {
  readonly #items: (Buffer | Error | null)[] = [];
  #wake: (() => void) | undefined;

  put(items: (Buffer | Error | null)[]): void {
    for (const item of items) this.#items.push(item);
    this.#wake?.();
  }

  async take(): Promise<Buffer | null> {
    while (this.#items.length === 0) await new Promise<void>((resolve) => (this.#wake = resolve));
    const item = this.#items.shift() ?? null;
    if (item instanceof Error) throw item;
    return item;
  }
}

/** Calls `onEnd` once the other side has finished or the link is lost. */
export function watchEnd(wire: Wire, onEnd: () => void): Wire {
  let end: Promise<Buffer | null> | undefined;
  async function read(): Promise<Buffer | null> {
    const reading = wire.read();
    const chunk = await reading.catch(() => null);
    if (chunk) return chunk;
    if (!end) onEnd();
    return (end ??= reading);
  }
  return { ...wire, read: () => end ?? read() };
}
