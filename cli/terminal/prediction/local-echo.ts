import { ignore } from "../../../daemon/base/async.js";
import type { TerminalSize } from "../../../daemon/features/terminals/api.js";
import { INPUT_CONFIRM_MS } from "../../../daemon/features/terminals/frames.js";
import { Predictor } from "./predictor.js";

export type Predict = "auto" | "on" | "off";

/** Below such a round trip an echo already feels immediate. The gap keeps a link on the edge from switching often. */
const SLOW_LINK_MS = { from: 30, until: 20 };
/** The link is as fast as the best of this many round trips, since a busy machine delays single ones. */
const SAMPLES = 5;
/** How long a program has to echo a key, once it is known to have arrived. */
const ECHO_MS = 250;
/** A predictor that starts after more output than this needs the screen drawn again. */
const EARLY_BYTES = 32 * 1024;

/** Runs a predictor while one is wanted. On a fast link its emulator is never loaded. */
export class LocalEcho {
  /** Asks the terminal for its whole screen. */
  onRepaint: () => void = ignore;
  #predictor: Predictor | undefined;
  #starting: NodeJS.Timeout | undefined;
  /** All of the output so far, while there is little. */
  #early: Buffer | undefined = Buffer.alloc(0);
  #trips: number[] = [];
  #typed = 0;
  #received = 0;
  /** When the oldest unanswered input left, if the next confirmation will time it. */
  #sentAt: number | undefined;

  constructor(
    private readonly mode: Exclude<Predict, "off">,
    private size: TerminalSize,
    private readonly draw: (output: string) => void,
  ) {}

  /** A connection is being made. Its first confirmation comes without the usual wait. */
  connecting(): void {
    this.#sentAt = performance.now() - INPUT_CONFIRM_MS;
  }

  type(bytes: Buffer): void {
    if (this.#starting) this.#start();
    if (this.#typed === this.#received) this.#sentAt ??= performance.now();
    this.#typed += bytes.length;
    this.#show(this.#predictor?.type(bytes, this.#typed));
  }

  /** Returns what to write in place of the output. */
  output(bytes: Buffer): Buffer {
    if (this.#early && this.#early.length + bytes.length > EARLY_BYTES) {
      if (this.#starting) this.#start();
      this.#early = undefined;
    }
    this.#early &&= Buffer.concat([this.#early, bytes]);
    return this.#predictor?.output(bytes) ?? bytes;
  }

  received(count: number): void {
    this.#received = count;
    if (this.#sentAt !== undefined)
      this.#trips = [...this.#trips, performance.now() - this.#sentAt - INPUT_CONFIRM_MS].slice(-SAMPLES);
    this.#sentAt = undefined;
    const slowMs = this.#predictor ? SLOW_LINK_MS.until : SLOW_LINK_MS.from;
    if (this.mode === "auto" && Math.min(...this.#trips) < slowMs) return this.stop();
    // Later, so that a command that ends at once does not wait for the emulator to load.
    if (!this.#predictor) this.#starting ??= setTimeout(() => this.#start(), INPUT_CONFIRM_MS).unref();
    this.#show(this.#predictor?.received(count));
    setTimeout(() => this.#show(this.#predictor?.overdue(count)), ECHO_MS).unref();
  }

  resize(size: TerminalSize): void {
    this.size = size;
    this.#show(this.#predictor?.resize(size));
  }

  /** Takes every prediction off the screen. */
  stop(): void {
    clearTimeout(this.#starting);
    this.#show(this.#predictor?.hide());
    this.#predictor = this.#starting = undefined;
  }

  #start(): void {
    clearTimeout(this.#starting);
    this.#starting = undefined;
    this.#predictor = new Predictor(this.size);
    if (this.#early) this.#predictor.output(this.#early);
    else this.onRepaint();
    // It has not seen the keys that are on their way, so it cannot guess their effect.
    if (this.#typed > this.#received) this.#predictor.type(Buffer.from("\x1b"), this.#typed);
  }

  #show(output: string | undefined): void {
    if (output) this.draw(output);
  }
}
