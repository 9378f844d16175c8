import type { TerminalSize } from "../../../daemon/features/terminals/api.js";
import { INPUT_CONFIRM_MS } from "../../../daemon/features/terminals/frames.js";
import { Predictor } from "./predictor.js";

export type Predict = "auto" | "on" | "off";

/** Below this round trip an echo already feels immediate. */
const SLOW_LINK_MS = 30;
/** The link is as fast as the best of this many round trips, since a busy machine delays single ones. */
const SAMPLES = 5;
/** How long a program has to echo a key, once it is known to have arrived. */
const ECHO_MS = 250;
/** Enough for a predictor that starts late to learn the cursor's row. */
const RECENT_BYTES = 64 * 1024;

/** Runs a predictor while one is wanted. On a fast link its emulator is never loaded. */
export class LocalEcho {
  #predictor: Predictor | undefined;
  #starting: NodeJS.Timeout | undefined;
  #recent: Buffer[] = [];
  #recentBytes = 0;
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
    this.#recent.push(Buffer.from(bytes.subarray(-RECENT_BYTES)));
    this.#recentBytes += Math.min(bytes.length, RECENT_BYTES);
    while (this.#recentBytes > 2 * RECENT_BYTES) this.#recentBytes -= this.#recent.shift()?.length ?? 0;
    return this.#predictor?.output(bytes) ?? bytes;
  }

  received(count: number): void {
    this.#received = count;
    if (this.#sentAt !== undefined)
      this.#trips = [...this.#trips, performance.now() - this.#sentAt - INPUT_CONFIRM_MS].slice(-SAMPLES);
    this.#sentAt = undefined;
    if (this.mode === "auto" && Math.min(...this.#trips) < SLOW_LINK_MS) return this.stop();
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
    this.#predictor.output(Buffer.concat(this.#recent));
    // It has not seen the keys that are on their way, and any of them may be Enter.
    if (this.#typed > this.#received) this.#predictor.type(Buffer.from("\r"), this.#typed);
  }

  #show(output: string | undefined): void {
    if (output) this.draw(output);
  }
}
