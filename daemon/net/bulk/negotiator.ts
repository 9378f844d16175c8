import type { Duplex } from "node:stream";

/** Finds a stream a lane to its peer. Neither call rejects; undefined means that there is none to be had. */
export interface LaneBroker {
  offer(ask: (offer: unknown) => Promise<unknown>): Promise<Duplex | undefined>;
  answer(offer: unknown, reply: (answer: unknown) => void): Promise<Duplex | undefined>;
}

/** A stream of this size is large: worth a lane, and worth compressing meanwhile. */
export const LARGE_BYTES = 96 * 1024;
/** After an attempt that found nothing, how much more is carried before the next. */
const RETRY_BYTES = 1024 * 1024;
const MAX_BACKOFF_BYTES = 128 * 1024 * 1024;
/** Data on the wire takes so much of the processor that it delays the lane, so the first attempt gets this head start. */
const HEAD_START_MS = 40;

/** Decides when one stream asks for a lane, and runs one negotiation at a time. */
export class LaneNegotiator {
  isNegotiating = false;
  hasNegotiated = false;
  #askAt = LARGE_BYTES;
  #headStart: NodeJS.Timeout | undefined;
  #backoffBytes = LARGE_BYTES;
  #onAnswer: ((answer: unknown) => void) | undefined;

  constructor(
    private readonly broker: LaneBroker,
    private readonly owner: { onFound(socket: Duplex): void; onHeadStartOver(): void },
  ) {}

  /** Whether the wire's data should wait. */
  get hasHeadStart(): boolean {
    return this.#headStart !== undefined;
  }

  /** For the caller, as long as it has no lane. `volume` counts the bytes of both directions. */
  consider(volume: number, sendOffer: (offer: unknown) => void): void {
    if (volume < this.#askAt || this.isNegotiating) return;
    this.#askAt = volume + RETRY_BYTES;
    const ask = (offer: unknown): Promise<unknown> =>
      new Promise((resolve) => {
        this.#onAnswer = resolve;
        sendOffer(offer);
      });
    this.#track(this.broker.offer(ask));
  }

  /** Null is a refusal, or a stream that has gone. */
  takeAnswer(answer: unknown): void {
    this.#onAnswer?.(answer);
  }

  /** For the server. */
  takeOffer(offer: unknown, sendAnswer: (answer: unknown) => void): void {
    this.#track(this.broker.answer(offer, sendAnswer));
  }

  /** Call when a lane closes. It backs off if the lane carried almost nothing, since each dead lane costs a second. */
  startOver(volume: number, carriedByLane: number): void {
    this.#backoffBytes =
      carriedByLane >= LARGE_BYTES ? LARGE_BYTES : Math.min(16 * this.#backoffBytes, MAX_BACKOFF_BYTES);
    this.#askAt = volume + this.#backoffBytes;
  }

  #track(attempt: Promise<Duplex | undefined>): void {
    this.isNegotiating = true;
    if (!this.hasNegotiated) this.#headStart = setTimeout(() => this.#endHeadStart(), HEAD_START_MS);
    this.hasNegotiated = true;
    void attempt.then((socket) => {
      this.isNegotiating = false;
      if (socket) this.owner.onFound(socket);
      this.#endHeadStart();
    });
  }

  #endHeadStart(): void {
    clearTimeout(this.#headStart);
    this.#headStart = undefined;
    this.owner.onHeadStartOver();
  }
}
