/**
 * Reads a TLS socket in large pieces. Node hands over one record of 16 KiB at a time, and the cost of a piece to every
 * layer above would set the pace. So records are copied end to end into a slab.
 */
import type { Readable } from "node:stream";

const SLAB_BYTES = 512 * 1024;

/** Calls `onBytes` when a slab is full, and as soon as the socket has no more for now. */
export function readInSlabs(socket: Readable, onBytes: (bytes: Buffer) => void): void {
  let slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
  let start = 0;
  let end = 0;
  let pendingFlush: NodeJS.Immediate | undefined;

  function flush(): void {
    clearImmediate(pendingFlush);
    pendingFlush = undefined;
    const gathered = slab.subarray(start, end);
    start = end;
    if (gathered.length > 0) onBytes(gathered);
  }

  socket.on("data", (bytes: Buffer) => {
    for (let copied = 0; copied < bytes.length;) {
      const count = bytes.copy(slab, end, copied);
      copied += count;
      end += count;
      if (end < SLAB_BYTES) break;
      flush();
      slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
      start = 0;
      end = 0;
      // Node would read 2 MiB before it looked at any other socket, and a keystroke needs several turns.
      socket.pause();
      setImmediate(() => socket.resume());
    }
    pendingFlush ??= setImmediate(flush);
  });
  socket.resume();
}
