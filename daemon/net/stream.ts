/**
 * A Duplex over a wire, with flow control of its own, whose bytes can move to a faster lane and back.
 *
 * The engine cannot cancel a read or a write that is waiting. So a sender never writes more than the receiver has given
 * it credit for, and the receiver always reads. No write waits for long, and the end of the wire always gets through.
 * An `end` frame is a half-close; the wire's own end means that the other side has let go of the stream.
 *
 * A lane carries only data. Whenever a sender changes carrier it starts again from the last confirmed byte, and the
 * receiver drops what it already has. So nothing is lost when a lane dies, and no change needs agreeing on.
 */
import { Duplex } from "node:stream";
import { MeshError } from "../api/errors.js";
import { FrameDecoder, frameHeader, messageFrame, parseMessage } from "../api/frames.js";
import { Lane, type LaneBroker } from "./lane/lane.js";
import { Outbox } from "./outbox.js";
import { PACK_BYTES, Packer, unpack } from "./packing.js";
import { decodeOffsets, encodeOffsets, type Wire } from "./wire.js";

/** `end` has the total; `credit` the limit and the bytes received; `position` where the wire's data goes on from. */
const Frame = { data: 0, end: 16, credit: 17, position: 18, packed: 19, laneOffer: 20, laneAnswer: 21 } as const;

/** What either side may send before it hears from the other. */
const FIRST_WINDOW = 128 * 1024;
/** Keeps the engine busy over a 200 ms round trip. */
const FULL_WINDOW = 1024 * 1024;
const LANE_WINDOW = 8 * 1024 * 1024;
/** A stream that has carried this much is large: worth a lane, and worth compressing meanwhile. */
const LARGE_BYTES = 96 * 1024;
const MAX_PIECES = 4096;
const CONFIRM_MS = 50;

type Callback = (error?: Error | null) => void;

export class MeshStream extends Duplex {
  /** Resolves when both halves of the wire are free. */
  readonly released: Promise<void>;
  /** A server offers a lane only to a caller that the gate has let in. */
  mayUseLane = false;
  hasUsedLane = false;

  readonly #inbox: Buffer[] = [];
  #received = 0;
  #wirePosition = 0;
  #consumed = 0;
  #granted = FIRST_WINDOW;
  #total: number | undefined;
  #isReaderWaiting = false;
  #hasPeerGone = false;
  #confirmTimer: NodeJS.Timeout | undefined;
  #delivery: NodeJS.Immediate | undefined;

  readonly #outbox = new Outbox();
  readonly #packer = new Packer();
  #control: Buffer[] = [];
  #credit = FIRST_WINDOW;
  #waiter: { isDone: () => boolean; callback: Callback } | undefined;
  #isPumping = false;
  #isLettingGo = false;

  #lane: Lane | undefined;
  #askForLaneAt = LARGE_BYTES;
  #onLaneAnswer: ((answer: unknown) => void) | undefined;
  #isSeekingLane = false;

  constructor(
    private readonly wire: Wire,
    private readonly side: "caller" | "server",
    private readonly broker?: LaneBroker,
  ) {
    // With no read-ahead, `consumed` is exactly what the reader took.
    super({ readableHighWaterMark: 0, writableHighWaterMark: 1024 * 1024 });
    // Users act on `close`; an error must not need a listener while a stream changes hands.
    this.on("error", () => {});
    this.released = this.#receive();
  }

  override _read(): void {
    this.#isReaderWaiting = true;
    if (this.#lane) this.#deliverSoon();
    else this.#deliver();
  }

  override _writev(chunks: { chunk: Buffer }[], callback: Callback): void {
    // A server may answer early and go. As its answer is still to be read, what is written meanwhile is dropped.
    if (this.#isLettingGo) return void setImmediate(callback);
    for (const { chunk } of chunks) this.#outbox.add(chunk);
    this.#waiter = { isDone: () => this.#outbox.next === this.#outbox.end, callback };
    void this.#pump();
  }

  override _final(callback: Callback): void {
    const outbox = this.#outbox;
    // What went by a lane is safe only once confirmed, as the end of the wire could overtake it.
    this.#waiter = { isDone: () => !this.hasUsedLane || outbox.confirmed === outbox.end, callback };
    this.#sendOffsets(Frame.end, outbox.end);
  }

  override _destroy(error: Error | null, callback: Callback): void {
    this.#inbox.length = 0;
    this.#letGo();
    callback(error);
  }

  /** As on a socket; Node's HTTP server calls it after the last reply. */
  destroySoon(): void {
    this.end(() => this.destroy());
  }

  async #receive(): Promise<void> {
    const decoder = new FrameDecoder((type, payload) => this.#onFrame(type, payload), PACK_BYTES);
    try {
      for (let chunk; (chunk = await this.wire.read()); this.#deliver()) this.#guard(decoder.push.bind(decoder, chunk));
    } catch {
      // A broken wire and an ended one mean the same here.
    }
    this.#hasPeerGone = true;
    this.#letGo();
    // A server must stop its work now, even when it is not reading.
    if (this.side === "server" && !this.writableEnded) this.destroy(cutShort());
    this.#deliver();
  }

  #guard(takeFromPeer: () => void): void {
    try {
      if (!this.destroyed) takeFromPeer();
    } catch (error) {
      this.destroy(MeshError.from(error));
    }
  }

  #onFrame(type: number, payload: Buffer): void {
    if (type === Frame.data || type === Frame.packed) {
      const bytes = type === Frame.data ? payload : unpack(payload);
      this.#accept(this.#wirePosition, bytes);
      this.#wirePosition += bytes.length;
    } else if (type === Frame.end) {
      [this.#total] = decodeOffsets(payload);
      if (this.hasUsedLane) this.#sendCredit();
    } else if (type === Frame.credit) {
      const [limit = 0, received = 0] = decodeOffsets(payload);
      // Unconfirmed bytes are kept, so a peer may not have more of them than a window, whatever it offers.
      this.#credit = Math.max(this.#credit, Math.min(limit, Math.min(received, this.#outbox.furthest) + LANE_WINDOW));
      // A lane has no way to skip ahead, so on one the confirmation stops at what it has carried.
      const hasJumped = this.#outbox.confirm(this.#lane ? Math.min(received, this.#outbox.next) : received);
      if (hasJumped) this.#sendOffsets(Frame.position, this.#outbox.next);
      void this.#pump();
    } else if (type === Frame.position) {
      [this.#wirePosition = 0] = decodeOffsets(payload);
      // The sender gave up on the lane, and may be waiting to hear what came by it.
      this.#lane?.close();
      this.#sendCredit();
    } else if (type === Frame.laneAnswer) {
      this.#onLaneAnswer?.(parseMessage(payload));
    } else if (type === Frame.laneOffer && this.side === "server") {
      const answer = (message: unknown): void => this.#sendControl(messageFrame(Frame.laneAnswer, message));
      if (!this.broker || !this.mayUseLane || this.#isSeekingLane) return answer(null);
      this.#lane?.close();
      this.#seekLane(this.broker.answer(parseMessage(payload), answer));
    }
  }

  #accept(offset: number, bytes: Buffer): void {
    if (offset > this.#received || offset + bytes.length > Math.min(this.#granted, this.#total ?? Infinity)) {
      throw new MeshError("bad_reply", "The other machine sent more than it was allowed to.");
    }
    const fresh = bytes.subarray(this.#received - offset);
    if (fresh.length === 0) return;
    this.#received += fresh.length;
    // The window bounds bytes; this bounds the overhead of a peer that sends them one by one.
    if (this.#inbox.push(fresh) > MAX_PIECES) this.#inbox.push(Buffer.concat(this.#inbox.splice(0)));
    if (!this.hasUsedLane) return;
    if (this.#received === this.#total) this.#sendCredit();
    else if (!this.#confirmTimer) this.#confirmTimer = setTimeout(() => this.#sendCredit(), CONFIRM_MS);
  }

  /** A lane's backlog is handed over a piece each turn of the event loop, so that a keystroke never waits for all of it. */
  #deliverSoon(): void {
    if (this.#delivery) return;
    this.#delivery = setImmediate(() => {
      this.#delivery = undefined;
      this.#deliver();
    });
  }

  #deliver(): void {
    if (!this.#isReaderWaiting || this.destroyed) return;
    // TLS hands over 16 KiB at a time, and each piece costs every layer above.
    const chunk = this.#lane && this.#inbox.length > 1 ? Buffer.concat(this.#inbox.splice(0, 16)) : this.#inbox.shift();
    if (chunk) {
      this.#isReaderWaiting = false;
      this.#consumed += chunk.length;
      const window = this.#lane ? LANE_WINDOW : Math.min(FULL_WINDOW, FIRST_WINDOW + this.#consumed);
      if (this.#consumed + window - this.#granted >= window / 4) this.#sendCredit(this.#consumed + window);
      this.#considerLane();
      this.push(chunk);
    } else if (this.#received === this.#total) {
      this.#isReaderWaiting = false;
      this.once("end", () => void this.released.then(() => this.destroy())).push(null);
    } else if (this.#hasPeerGone) {
      this.destroy(cutShort());
    }
  }

  #sendCredit(granted = this.#granted): void {
    clearTimeout(this.#confirmTimer);
    this.#confirmTimer = undefined;
    this.#granted = granted;
    this.#sendOffsets(Frame.credit, granted, this.#received);
  }

  #sendOffsets(type: number, ...offsets: number[]): void {
    const payload = encodeOffsets(...offsets);
    this.#sendControl(frameHeader(type, payload.length), payload);
  }

  #sendControl(...pieces: Buffer[]): void {
    // A peer that provokes answers and never reads them must not pile them up here.
    if (!this.#isLettingGo && this.#control.push(...pieces) > MAX_PIECES) this.destroy(cutShort());
    void this.#pump();
  }

  #letGo(): void {
    if (this.#isLettingGo) return;
    this.#isLettingGo = true;
    clearTimeout(this.#confirmTimer);
    this.#lane?.close();
    this.#onLaneAnswer?.(null);
    this.#outbox.clear();
    void this.#pump();
  }

  async #pump(): Promise<void> {
    this.#lane?.send(this.#credit);
    if (this.#isPumping) return;
    this.#isPumping = true;
    try {
      for (let batch; (batch = this.#nextBatch()).length > 0; this.#wake()) await this.wire.write(batch);
    } catch {
      this.#letGo();
    }
    this.#isPumping = false;
    if (this.#isLettingGo) this.wire.finish();
    this.#wake();
  }

  #wake(): void {
    const waiter = this.#waiter;
    if (!waiter?.isDone()) return;
    this.#waiter = undefined;
    waiter.callback();
  }

  #nextBatch(): Buffer[] {
    const outbox = this.#outbox;
    const batch = this.#control.splice(0);
    const available = this.#lane ? 0 : Math.min(this.#credit, outbox.end) - outbox.next;
    if (available <= 0) return batch;
    const shouldPack = this.wire.isSlow && outbox.next > LARGE_BYTES && available > 4096 && this.#packer.isWorthTrying;
    const size = Math.min(available, shouldPack ? PACK_BYTES : this.wire.chunkBytes);
    const pieces = outbox.take(size);
    const packed = shouldPack && this.#packer.pack(pieces);
    this.#considerLane();
    return packed
      ? batch.concat(frameHeader(Frame.packed, packed.length), packed)
      : batch.concat(frameHeader(Frame.data, size), pieces);
  }

  /** Nothing waits for the lane: the wire goes on meanwhile. */
  #considerLane(): void {
    const carried = this.#received + this.#outbox.next;
    if (carried < this.#askForLaneAt || !this.broker || this.side !== "caller" || this.#lane || this.#isSeekingLane)
      return;
    this.#askForLaneAt = carried + FULL_WINDOW;
    const ask = (offer: unknown): Promise<unknown> =>
      new Promise((resolve) => {
        this.#onLaneAnswer = resolve;
        this.#sendControl(messageFrame(Frame.laneOffer, offer));
      });
    this.#seekLane(this.broker.offer(ask));
  }

  #seekLane(found: Promise<Duplex | undefined>): void {
    this.#isSeekingLane = true;
    void found.then((socket) => {
      this.#isSeekingLane = false;
      if (!socket || this.#isLettingGo) return void socket?.destroy();
      this.hasUsedLane = true;
      this.#lane = new Lane(socket, this.#outbox, {
        onData: (offset, bytes) => {
          this.#guard(() => this.#accept(offset, bytes));
          this.#deliverSoon();
        },
        onSent: () => this.#wake(),
        onClosed: () => {
          this.#lane = undefined;
          this.#askForLaneAt = this.#received + this.#outbox.next + LARGE_BYTES;
          this.#outbox.rewind();
          this.#sendOffsets(Frame.position, this.#outbox.next);
        },
      });
      this.#sendCredit(Math.max(this.#granted, this.#consumed + LANE_WINDOW));
    });
  }
}

function cutShort(): MeshError {
  return new MeshError("link_lost", "The stream to the other machine was cut short.");
}
