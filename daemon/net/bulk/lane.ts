import type { Duplex } from "node:stream";
import { oncePerTurn } from "../../base/async.js";
import type { Outbox } from "../outbox.js";
import { encodeOffsets, OFFSET_BYTES } from "../wire.js";

/** TLS encrypts a whole write at once, so one is kept small enough to stay in the cache and to let a keystroke by. */
const WRITE_BYTES = 256 * 1024;
const TICK_MS = 250;
/** TCP says nothing when an address changes. A second with no progress hands the stream back to QUIC, which copes. */
const STALLED_TICKS = 4;
/** An idle lane gives its place to another stream. */
const IDLE_TICKS = 60;

/** One stream's data on a TLS socket: each way, the offset at which it starts and then plain bytes. */
export class Lane {
  #header = Buffer.alloc(0);
  #position: number | undefined;
  #isClosed = false;
  #isWriting = false;
  #credit = 0;
  readonly #watch: NodeJS.Timeout;

  constructor(
    private readonly socket: Duplex,
    private readonly outbox: Outbox,
    private readonly owner: { onData(offset: number, bytes: Buffer): void; onSent(): void; onClosed(): void },
  ) {
    outbox.rewind();
    socket.write(encodeOffsets(outbox.next));
    // TLS gives one record of 16 KiB at a time. Passing each through the layers above would set the pace.
    const readAll = oncePerTurn(() => this.#read());
    socket.on("readable", readAll);
    socket.on("end", () => this.close()).on("close", () => this.close());
    // The handshake may have left bytes unread.
    readAll();

    let previous = { confirmed: -1, position: this.#position };
    let stalled = 0;
    let idle = 0;
    this.#watch = setInterval(() => {
      const hasMoved = previous.confirmed !== outbox.confirmed;
      stalled = hasMoved || outbox.confirmed === outbox.next ? 0 : stalled + 1;
      idle = hasMoved || previous.position !== this.#position ? 0 : idle + 1;
      previous = { confirmed: outbox.confirmed, position: this.#position };
      if (stalled >= STALLED_TICKS || idle >= IDLE_TICKS || socket.destroyed) this.close();
    }, TICK_MS);
  }

  send(credit: number): void {
    this.#credit = credit;
    if (this.#isWriting || this.#isClosed) return;
    const pieces = this.outbox.take(Math.min(credit - this.outbox.next, WRITE_BYTES));
    if (pieces.length === 0) return;
    this.#isWriting = true;
    const onWritten = (): void => {
      this.#isWriting = false;
      this.send(this.#credit);
      this.owner.onSent();
    };
    this.socket.cork();
    pieces.forEach((piece, index) => this.socket.write(piece, index === pieces.length - 1 ? onWritten : undefined));
    this.socket.uncork();
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    clearInterval(this.#watch);
    this.socket.destroy();
    this.owner.onClosed();
  }

  #read(): void {
    // One read gives all that is buffered until Node 26, and from then on one record.
    const pieces: Buffer[] = [];
    for (let piece: unknown; (piece = this.socket.read());) pieces.push(piece as Buffer);
    let bytes = pieces.length > 1 ? Buffer.concat(pieces) : pieces[0];
    if (!bytes || this.#isClosed) return;
    if (this.#position === undefined) {
      this.#header = Buffer.concat([this.#header, bytes]);
      if (this.#header.length < OFFSET_BYTES) return;
      this.#position = this.#header.readUIntBE(0, OFFSET_BYTES);
      bytes = this.#header.subarray(OFFSET_BYTES);
    }
    this.owner.onData(this.#position, bytes);
    this.#position += bytes.length;
  }
}
