/**
 * A Duplex over a wire, with flow control of its own, whose bytes can move to a faster lane and back.
 *
 * The engine cannot cancel a read or a write that is waiting. So a sender never writes more than the receiver has given
 * it credit for, and the receiver always reads. No write waits for long, and the end of the wire always gets through.
 * An `end` frame is a half-close; the wire's own end means that the other side has released the stream.
 *
 * A lane carries only data. Whenever a sender changes carrier it starts again from the last confirmed byte, and the
 * receiver drops what it already has. So nothing is lost when a lane dies, and no change needs agreeing on.
 */
import { Duplex } from "node:stream";
import { MeshError } from "../base/errors.js";
import { FrameDecoder, frameHeader, messageFrame, parseMessage } from "../base/frames.js";
import { Lane } from "./bulk/lane.js";
import { LaneNegotiator, LARGE_BYTES, type LaneBroker } from "./bulk/negotiator.js";
import { MAX_COMPRESSED_BYTES, Compressor, decompress } from "./compression.js";
import { Inbox } from "./inbox.js";
import { Outbox } from "./outbox.js";
import { decodeOffsets, encodeOffsets, type Wire } from "./wire.js";

/** `end` has the total; `credit` the limit and the bytes received; `position` where the wire's data goes on from. */
const Frame = { data: 0, end: 16, credit: 17, position: 18, compressed: 19, laneOffer: 20, laneAnswer: 21 } as const;

/** What either side may send before it hears from the other. */
const FIRST_WINDOW = 128 * 1024;
/** Keeps the engine busy over a 200 ms round trip. */
const FULL_WINDOW = 1024 * 1024;
const LANE_WINDOW = 8 * 1024 * 1024;
const MAX_CONTROL_PIECES = 4096;
const CONFIRM_MS = 50;

type Callback = (error?: Error | null) => void;

export class MeshStream extends Duplex {
  /** Resolves when both halves of the wire are free. */
  readonly released: Promise<void>;
  /** A server offers a lane only to a caller that the gate has let in. */
  mayUseLane = false;
  hasUsedLane = false;
  hasPeerGone = false;
  /** Whether it was released before all that was written had been sent. */
  hasDroppedOutput = false;

  readonly #inbox = new Inbox(FIRST_WINDOW);
  #wirePosition = 0;
  #isReaderWaiting = false;
  #confirmTimer: NodeJS.Timeout | undefined;
  #delivery: NodeJS.Immediate | undefined;

  readonly #outbox = new Outbox();
  readonly #compressor = new Compressor();
  #control: Buffer[] = [];
  #credit = FIRST_WINDOW;
  #waiter: { isDone: () => boolean; callback: Callback } | undefined;
  #isPumping = false;
  #isReleasing = false;

  #lane: Lane | undefined;
  readonly #negotiator: LaneNegotiator | undefined;

  constructor(
    protected readonly wire: Wire,
    private readonly side: "caller" | "server",
    broker?: LaneBroker,
  ) {
    // With no read-ahead, `consumed` is exactly what the reader took.
    super({ readableHighWaterMark: 0, writableHighWaterMark: 1024 * 1024 });
    // Users act on `close`; an error must not need a listener while a stream changes hands.
    this.on("error", () => {});
    if (broker)
      this.#negotiator = new LaneNegotiator(broker, {
        onFound: (socket) => this.#useLane(socket),
        onHeadStartOver: () => void this.#pump(),
      });
    this.released = this.#receive();
  }

  /** What it has in memory, in both directions. */
  get heldBytes(): number {
    if (this.destroyed) return 0;
    return (
      this.#inbox.received - this.#inbox.consumed + this.#outbox.next - this.#outbox.confirmed + this.writableLength
    );
  }

  override _read(): void {
    this.#isReaderWaiting = true;
    if (this.#lane) this.#deliverSoon();
    else this.#deliver();
  }

  override _writev(chunks: { chunk: Buffer }[], callback: Callback): void {
    // A server may answer early and go. As its answer is still to be read, what is written meanwhile is dropped.
    this.hasDroppedOutput ||= this.#isReleasing && chunks.some(({ chunk }) => chunk.length > 0);
    if (this.#isReleasing) {
      setImmediate(callback);
      return;
    }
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
    this.#inbox.clear();
    this.#release();
    callback(error);
  }

  /** As on a socket; Node's HTTP server calls it after the last reply. */
  destroySoon(): void {
    this.end(() => this.destroy());
  }

  async #receive(): Promise<void> {
    const decoder = new FrameDecoder((type, payload) => this.#onFrame(type, payload), MAX_COMPRESSED_BYTES);
    try {
      for (let chunk = await this.wire.read(); chunk; chunk = await this.wire.read()) {
        this.#destroyOnError(decoder.push.bind(decoder, chunk));
        this.#deliver();
      }
    } catch {
      // A broken wire and an ended one mean the same here.
    }
    this.hasPeerGone = true;
    this.#release();
    // A server must stop its work now, even when it is not reading.
    if (this.side === "server" && !this.writableEnded) this.destroy(streamLost());
    this.#deliver();
  }

  #destroyOnError(takeFromPeer: () => void): void {
    try {
      if (!this.destroyed) takeFromPeer();
    } catch (error) {
      this.destroy(MeshError.from(error));
    }
  }

  #onFrame(type: number, payload: Buffer): void {
    if (type === Frame.data || type === Frame.compressed) {
      const bytes = type === Frame.data ? payload : decompress(payload);
      this.#accept(this.#wirePosition, bytes);
      this.#wirePosition += bytes.length;
    } else if (type === Frame.end) {
      this.#inbox.total = decodeOffsets(payload)[0];
      if (this.#negotiator?.hasNegotiated) this.#sendCredit();
    } else if (type === Frame.credit) {
      const [limit = 0, received = 0] = decodeOffsets(payload);
      // Unconfirmed bytes are kept, so a peer may not have more of them than a window, whatever it offers.
      this.#credit = Math.max(this.#credit, Math.min(limit, Math.min(received, this.#outbox.furthest) + LANE_WINDOW));
      // A lane has no way to skip ahead, so on one the confirmation stops at what it has carried.
      const hasJumped = this.#outbox.confirm(this.#lane ? Math.min(received, this.#outbox.next) : received);
      if (hasJumped) this.#sendOffsets(Frame.position, this.#outbox.next);
      void this.#pump();
    } else if (type === Frame.position) {
      this.#wirePosition = decodeOffsets(payload)[0] ?? 0;
      // The sender gave up on the lane, and may be waiting to hear what came by it.
      this.#lane?.close();
      this.#sendCredit();
    } else if (type === Frame.laneAnswer) {
      this.#negotiator?.takeAnswer(parseMessage(payload));
    } else if (type === Frame.laneOffer && this.side === "server") {
      const answer = (message: unknown): void => this.#sendControl(messageFrame(Frame.laneAnswer, message));
      if (!this.#negotiator || !this.mayUseLane || this.#negotiator.isNegotiating) return answer(null);
      this.#lane?.close();
      this.#negotiator.takeOffer(parseMessage(payload), answer);
    }
  }

  #accept(offset: number, bytes: Buffer): void {
    // The other side may have got a lane even when this one has not, and then waits for confirmations.
    if (!this.#inbox.accept(offset, bytes) || !this.#negotiator?.hasNegotiated) return;
    if (this.#inbox.isComplete) this.#sendCredit();
    else if (this.hasUsedLane && !this.#confirmTimer)
      this.#confirmTimer = setTimeout(() => this.#sendCredit(), CONFIRM_MS);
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
    const inbox = this.#inbox;
    const chunk = inbox.take();
    if (chunk) {
      this.#isReaderWaiting = false;
      const window = this.#lane ? LANE_WINDOW : Math.min(FULL_WINDOW, FIRST_WINDOW + inbox.consumed);
      if (inbox.consumed + window - inbox.granted >= window / 4) this.#sendCredit(inbox.consumed + window);
      this.#considerLane();
      this.push(chunk);
    } else if (inbox.isComplete) {
      this.#isReaderWaiting = false;
      this.once("end", () => void this.released.then(() => this.destroy())).push(null);
    } else if (this.hasPeerGone) {
      this.destroy(streamLost());
    }
  }

  #sendCredit(granted = this.#inbox.granted): void {
    clearTimeout(this.#confirmTimer);
    this.#confirmTimer = undefined;
    this.#inbox.granted = granted;
    this.#sendOffsets(Frame.credit, granted, this.#inbox.received);
  }

  #sendOffsets(type: number, ...offsets: number[]): void {
    const payload = encodeOffsets(...offsets);
    this.#sendControl(frameHeader(type, payload.length), payload);
  }

  #sendControl(...pieces: Buffer[]): void {
    // A peer that provokes answers and never reads them must not pile them up here.
    if (!this.#isReleasing && this.#control.push(...pieces) > MAX_CONTROL_PIECES) this.destroy(streamLost());
    void this.#pump();
  }

  #release(): void {
    if (this.#isReleasing) return;
    this.#isReleasing = true;
    clearTimeout(this.#confirmTimer);
    this.#lane?.close();
    this.#negotiator?.takeAnswer(null);
    this.hasDroppedOutput = this.#outbox.next < this.#outbox.end;
    this.#outbox.clear();
    void this.#pump();
  }

  async #pump(): Promise<void> {
    this.#lane?.send(this.#credit);
    if (this.#isPumping) return;
    this.#isPumping = true;
    try {
      for (let batch = this.#nextBatch(); batch.length > 0; batch = this.#nextBatch()) {
        await this.wire.write(batch);
        this.#wake();
      }
    } catch {
      this.#release();
    }
    this.#isPumping = false;
    if (this.#isReleasing) this.wire.finish();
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
    const available =
      this.#lane || this.#negotiator?.hasHeadStart ? 0 : Math.min(this.#credit, outbox.end) - outbox.next;
    if (available <= 0) return batch;
    const shouldCompress =
      this.wire.isSlow && outbox.next > LARGE_BYTES && available > 4096 && this.#compressor.isWorthTrying;
    const size = Math.min(available, shouldCompress ? MAX_COMPRESSED_BYTES : this.wire.chunkBytes);
    const pieces = outbox.take(size);
    const compressed = shouldCompress && this.#compressor.compress(pieces);
    this.#considerLane();
    if (compressed) return batch.concat(frameHeader(Frame.compressed, compressed.length), compressed);
    return batch.concat(frameHeader(Frame.data, size), pieces);
  }

  get #carried(): number {
    return this.#inbox.received + this.#outbox.next;
  }

  /** What is queued counts too, so a stream that is known to be large does not begin on the slow wire. */
  get #volume(): number {
    return this.#inbox.received + this.#outbox.end;
  }

  #considerLane(): void {
    if (this.side !== "caller" || this.#lane) return;
    this.#negotiator?.consider(this.#volume, (offer) => this.#sendControl(messageFrame(Frame.laneOffer, offer)));
  }

  #useLane(socket: Duplex): void {
    if (this.#isReleasing) {
      socket.destroy();
      return;
    }
    this.hasUsedLane = true;
    const carriedBefore = this.#carried;
    this.#lane = new Lane(socket, this.#outbox, {
      onData: (offset, bytes) => {
        this.#destroyOnError(() => this.#accept(offset, bytes));
        this.#deliverSoon();
      },
      onSent: () => this.#wake(),
      onClosed: () => {
        this.#lane = undefined;
        this.#outbox.rewind();
        this.#negotiator?.startOver(this.#volume, this.#carried - carriedBefore);
        this.#sendOffsets(Frame.position, this.#outbox.next);
      },
    });
    this.#sendCredit(Math.max(this.#inbox.granted, this.#inbox.consumed + LANE_WINDOW));
  }
}

function streamLost(): MeshError {
  return new MeshError("link_lost", "The stream to the other machine was cut short.");
}
