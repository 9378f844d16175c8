/**
 * Reads a TLS socket in large pieces. Node hands over one record of 16 KiB at a time, each in a buffer of its own, and
 * the cost of a piece to every layer above would set the pace. So records are laid end to end in a slab.
 */
import type { Duplex } from "node:stream";

const SLAB_BYTES = 512 * 1024;

export class SlabReader {
  /** Whether records land in the slab with no copy of ours. */
  readonly isDirect: boolean;
  #slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
  #start = 0;
  #end = 0;
  #flushing: NodeJS.Immediate | undefined;

  constructor(
    socket: Duplex,
    private readonly onBytes: (bytes: Buffer) => void,
  ) {
    const early = socket.read() as Buffer | null;
    if (early) this.#copy(early);
    this.isDirect = readInto(
      socket,
      () => this.#slab.subarray(this.#end),
      (count) => this.#grow(count),
    );
    socket.on("data", (bytes: Buffer) => this.#copy(bytes)).resume();
  }

  #copy(bytes: Buffer): void {
    for (let at = 0, count; at < bytes.length; at += count) this.#grow((count = bytes.copy(this.#slab, this.#end, at)));
  }

  /** What has gathered goes on when the slab is full, or else as soon as the socket has no more for now. */
  #grow(count: number): void {
    this.#end += count;
    if (this.#end < SLAB_BYTES) return void (this.#flushing ??= setImmediate(() => this.#flush()));
    const full = this.#slab.subarray(this.#start);
    [this.#slab, this.#start, this.#end] = [Buffer.allocUnsafeSlow(SLAB_BYTES), 0, 0];
    this.onBytes(full);
  }

  #flush(): void {
    const gathered = this.#slab.subarray(this.#start, this.#end);
    [this.#start, this.#flushing] = [this.#end, undefined];
    if (gathered.length > 0) this.onBytes(gathered);
  }
}

/**
 * Node's `onread` option, which it offers only to TLS on a socket that it dials itself. This sets the same fields that
 * the option does. They are private, so where they are not found it changes nothing and returns false.
 */
function readInto(socket: Duplex, nextBuffer: () => Buffer, onRead: (count: number) => void): boolean {
  const { _handle: handle } = socket as { _handle?: { useUserBuffer?: (buffer: Buffer) => void } };
  const symbols = Object.getOwnPropertySymbols(socket);
  const [buffer, generator, callback] = ["kBuffer", "kBufferGen", "kBufferCb"].map((name) =>
    symbols.find(({ description }) => description === name),
  );
  if (!handle?.useUserBuffer || !buffer || !generator || !callback) return false;
  const first = nextBuffer();
  Object.assign(socket, { [buffer]: first, [generator]: nextBuffer, [callback]: onRead });
  handle.useUserBuffer(first);
  return true;
}
