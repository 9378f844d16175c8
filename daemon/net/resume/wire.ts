/**
 * A wire that outlives its link. It keeps what it has written until the other side confirms it, and on the next link
 * each side says how much it has received, so the other goes on from that byte.
 *
 * The carrier's own clean end is this wire's end, and means that the other side needs nothing more. Any other end of
 * the carrier only detaches it.
 */
import { EventEmitter } from "node:events";
import { MeshError } from "../../base/errors.js";
import { FrameDecoder, frameHeader } from "../../base/frames.js";
import { Outbox } from "../outbox.js";
import { decodeOffsets, OFFSET_BYTES, Queue, type Wire } from "../wire.js";
import { GreetingFrame, numbersFrame } from "./greeting.js";

const Frame = { data: 0, received: 16 } as const;

const CONFIRM_BYTES = 64 * 1024;
/** Twice a stream's window, so it holds back only a peer that confirms nothing. */
const MAX_UNCONFIRMED_BYTES = 2 * 1024 * 1024;
/** Lets a command with little to say run to its end while it is detached. */
const DETACHED_BACKLOG_BYTES = 64 * 1024;

/** The wire of one link. */
interface Carrier {
  wire: Wire;
  /** Sent ahead of any data. */
  control: Buffer[];
  /** False until the other side has said where to go on from. */
  isInStep: boolean;
  isWriting: boolean;
  isFinished: boolean;
}

interface WireEvents {
  detached: [];
  resumed: [];
  /** True when the other side ended it. */
  over: [boolean];
}

export function receivedFrame(offset: number): Buffer[] {
  return numbersFrame(Frame.received, offset);
}

export class ResumableWire extends EventEmitter<WireEvents> implements Wire {
  readonly chunkBytes: number;
  readonly isSlow: boolean;
  received = 0;
  isOver = false;
  #confirmed = 0;
  #carrier: Carrier | undefined;
  #isFinishing = false;
  #wakeWriter: (() => void) | undefined;
  readonly #outbox = new Outbox();
  readonly #incoming = new Queue();

  /** `greeting` waits for the first write or `flush`, so that a request shares its packet. */
  constructor(first: Wire, greeting: Buffer[]) {
    super();
    this.chunkBytes = first.chunkBytes;
    this.isSlow = first.isSlow;
    this.#attach(first, greeting, true);
  }

  get isDetached(): boolean {
    return !this.isOver && !this.#carrier?.isInStep;
  }

  get hasCarrier(): boolean {
    return this.#carrier !== undefined;
  }

  get heldBytes(): number {
    return this.#outbox.end - this.#outbox.confirmed;
  }

  read(): Promise<Buffer | null> {
    return this.#incoming.take();
  }

  async write(pieces: Buffer[]): Promise<void> {
    if (this.isOver) throw new MeshError("link_lost", "The stream is over.");
    for (const piece of pieces) this.#outbox.add(piece);
    void this.#pump();
    while (!this.#hasRoom) await new Promise<void>((resolve) => (this.#wakeWriter = resolve));
  }

  flush(): void {
    void this.#pump();
  }

  finish(): void {
    this.#isFinishing = true;
    void this.#pump();
  }

  /** For the caller: asks the target to go on with the stream `id` on `wire`. */
  askToResume(wire: Wire, id: number): void {
    this.#attach(wire, numbersFrame(GreetingFrame.resume, id, this.received), false);
    void this.#pump();
  }

  /** For the target: goes on on `wire`, with a caller that has received this much. */
  resume(wire: Wire, received: number): void {
    this.#goOnFrom(received, this.#attach(wire, receivedFrame(this.received), false));
  }

  /** Gives up whatever has not arrived. */
  end(isByPeer = false): void {
    if (this.isOver) return;
    this.isOver = true;
    this.#outbox.clear();
    this.#incoming.put([null]);
    this.finish();
    this.#wakeWriter?.();
    this.emit("over", isByPeer);
  }

  get #hasRoom(): boolean {
    const unsent = this.#outbox.end - this.#outbox.next;
    if (this.isOver) return true;
    if (this.heldBytes > MAX_UNCONFIRMED_BYTES) return false;
    return this.isDetached ? unsent < DETACHED_BACKLOG_BYTES : unsent === 0 && !this.#carrier?.isWriting;
  }

  #attach(wire: Wire, control: Buffer[], isInStep: boolean): Carrier {
    this.#carrier = { wire, control, isInStep, isWriting: false, isFinished: false };
    void this.#receive(this.#carrier);
    return this.#carrier;
  }

  #goOnFrom(offset: number, carrier: Carrier): void {
    const outbox = this.#outbox;
    if (offset < outbox.confirmed || offset > outbox.furthest) return this.end();
    outbox.rewind();
    outbox.confirm(offset);
    carrier.isInStep = true;
    void this.#pump();
    this.emit("resumed");
  }

  async #receive(carrier: Carrier): Promise<void> {
    const decoder = new FrameDecoder((type, payload) => this.#onFrame(type, payload, carrier), OFFSET_BYTES);
    try {
      for (let chunk = await carrier.wire.read(); chunk; chunk = await carrier.wire.read()) {
        if (carrier === this.#carrier && !this.isOver) this.#decode(decoder, chunk);
      }
      if (carrier === this.#carrier) this.end(true);
    } catch {
      if (carrier !== this.#carrier) return;
      this.#carrier = undefined;
      this.#wakeWriter?.();
      if (!this.isOver) this.emit("detached");
    }
  }

  #decode(decoder: FrameDecoder, chunk: Buffer): void {
    try {
      decoder.push(chunk);
    } catch {
      this.end();
    }
  }

  #onFrame(type: number, payload: Buffer, carrier: Carrier): void {
    if (type === Frame.data) {
      this.received += payload.length;
      this.#incoming.put([payload]);
      if (this.received - this.#confirmed >= CONFIRM_BYTES) void this.#pump();
    } else if (type === Frame.received) {
      const [offset = 0] = decodeOffsets(payload);
      if (carrier.isInStep) this.#outbox.confirm(Math.min(offset, this.#outbox.next));
      else this.#goOnFrom(offset, carrier);
      this.#wakeWriter?.();
    }
  }

  async #pump(): Promise<void> {
    const carrier = this.#carrier;
    if (!carrier || carrier.isWriting || carrier.isFinished) return;
    carrier.isWriting = true;
    try {
      for (let batch = this.#nextBatch(carrier); batch.length > 0; batch = this.#nextBatch(carrier))
        await carrier.wire.write(batch);
    } catch {
      // It stays marked as writing, so nothing more is tried. Its reader learns whether it has ended or broken.
      return carrier.wire.finish();
    }
    carrier.isWriting = false;
    this.#wakeWriter?.();
    carrier.isFinished = carrier === this.#carrier && this.#isFinishing && !this.isDetached;
    if (carrier.isFinished) carrier.wire.finish();
  }

  #nextBatch(carrier: Carrier): Buffer[] {
    if (carrier !== this.#carrier) return [];
    const batch = carrier.control.splice(0);
    if (!carrier.isInStep) return batch;
    if (this.received - this.#confirmed >= CONFIRM_BYTES) {
      this.#confirmed = this.received;
      batch.push(...receivedFrame(this.received));
    }
    // A stream's chunk must fit with its headers, or each would cost two writes.
    const size = Math.min(this.#outbox.end - this.#outbox.next, 2 * this.chunkBytes);
    return size > 0 ? batch.concat(frameHeader(Frame.data, size), this.#outbox.take(size)) : batch;
  }
}
