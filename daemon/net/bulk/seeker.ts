import type { Duplex } from "node:stream";

/** Finds a stream a lane to its peer. Neither call rejects; undefined means that there is none to be had. */
export interface LaneBroker {
  offer(ask: (offer: unknown) => Promise<unknown>): Promise<Duplex | undefined>;
  answer(offer: unknown, reply: (answer: unknown) => void): Promise<Duplex | undefined>;
}

/** A stream that has carried this much is large: worth a lane, and worth compressing meanwhile. */
export const LARGE_BYTES = 96 * 1024;
/** After a search that found nothing, how much more is carried before the next. */
const RETRY_BYTES = 1024 * 1024;
const LONGEST_PAUSE_BYTES = 128 * 1024 * 1024;
/** Data on the wire takes so much of the processor that it delays the lane, so the first search gets this head start. */
const HEAD_START_MS = 40;

/** When one stream asks for a lane, and its one search at a time. */
export class LaneSeeker {
  isSeeking = false;
  hasSought = false;
  #askAt = LARGE_BYTES;
  #headStart: NodeJS.Timeout | undefined;
  #pause = LARGE_BYTES;
  #onAnswer: ((answer: unknown) => void) | undefined;

  constructor(
    private readonly broker: LaneBroker,
    private readonly owner: { onFound(socket: Duplex): void; onHeadStartOver(): void },
  ) {}

  /** Whether the wire's data should wait. */
  get hasHeadStart(): boolean {
    return this.#headStart !== undefined;
  }

  /** For the caller, as long as it has no lane. `carried` counts the bytes of both directions. */
  consider(carried: number, sendOffer: (offer: unknown) => void): void {
    if (carried < this.#askAt || this.isSeeking) return;
    this.#askAt = carried + RETRY_BYTES;
    const ask = (offer: unknown): Promise<unknown> =>
      new Promise((resolve) => {
        this.#onAnswer = resolve;
        sendOffer(offer);
      });
    this.#follow(this.broker.offer(ask));
  }

  /** Null is a refusal, or a stream that has gone. */
  takeAnswer(answer: unknown): void {
    this.#onAnswer?.(answer);
  }

  /** For the server. */
  takeOffer(offer: unknown, sendAnswer: (answer: unknown) => void): void {
    this.#follow(this.broker.answer(offer, sendAnswer));
  }

  /** After a lane's death. One that got next to nothing across may be a black hole, and each try at it costs a second. */
  startOver(carried: number, carriedByLane: number): void {
    this.#pause = carriedByLane >= LARGE_BYTES ? LARGE_BYTES : Math.min(16 * this.#pause, LONGEST_PAUSE_BYTES);
    this.#askAt = carried + this.#pause;
  }

  #follow(search: Promise<Duplex | undefined>): void {
    this.isSeeking = true;
    if (!this.hasSought) this.#headStart = setTimeout(() => this.#endHeadStart(), HEAD_START_MS);
    this.hasSought = true;
    void search.then((socket) => {
      this.isSeeking = false;
      if (socket) this.owner.onFound(socket);
      this.#endHeadStart();
    });
  }

  #endHeadStart(): void {
    this.#headStart = void clearTimeout(this.#headStart);
    this.owner.onHeadStartOver();
  }
}
