import { pingRelay, probeRelay } from "./probe.js";

export const PROBE_MS = 2500;
const POLL_MS = { first: 700, longest: 5000, longestRefused: 30_000 };
/** Polls are this share of the outage apart, so they add little to it. */
const POLL_SHARE = 1 / 30;

interface Owner {
  token(): string | undefined;
  /** Whether the engine has a connection to the relay. */
  isConnected(): boolean;
  /** Whether anything still waits for the relay. */
  isAwaited(): boolean;
  onChange(isUp: boolean): void;
}

/** Whether one relay is up. While it is down it is polled, ever more rarely. */
export class RelayHealth {
  #poll: NodeJS.Timeout | undefined;
  #downAt = 0;
  /** WebSockets refused in a row. Until one is accepted, an answer to a ping proves nothing. */
  #refusals = 0;
  #isClosed = false;

  constructor(
    private readonly url: string,
    private readonly owner: Owner,
  ) {}

  get isDown(): boolean {
    return this.#poll !== undefined;
  }

  /** Whether it is up now. One that refuses WebSockets is left to the next poll. */
  async check(): Promise<boolean> {
    const isUp = this.#refusals === 0 && !(await pingRelay(this.url, PROBE_MS)) && this.#refusals === 0;
    // A slow failure says nothing of a relay that has been reached since.
    if (isUp || !this.owner.isConnected()) this.#set(isUp);
    return isUp;
  }

  noteConnection(outcome: "made" | "refused" | "failed"): void {
    this.#refusals = outcome === "refused" ? this.#refusals + 1 : 0;
    this.#set(outcome === "made");
  }

  close(): void {
    this.#isClosed = true;
    this.#stopPolling();
  }

  #set(isUp: boolean): void {
    if (isUp !== this.isDown || this.#isClosed) return;
    this.#downAt = performance.now();
    if (isUp) this.#stopPolling();
    else this.#pollLater();
    this.owner.onChange(isUp);
  }

  #pollLater(): void {
    const { first, longest, longestRefused } = POLL_MS;
    const waitMs =
      this.#refusals > 0
        ? Math.min(first * 2 ** this.#refusals, longestRefused)
        : Math.min(Math.max(first, (performance.now() - this.#downAt) * POLL_SHARE), longest);
    this.#poll = setTimeout(() => void this.#pollNow(), waitMs);
  }

  async #pollNow(): Promise<void> {
    if (!this.owner.isAwaited()) return this.#stopPolling();
    const poll = this.#poll;
    if (this.#refusals === 0) {
      // Pings overlap, because one that was sent during the outage may hang until its deadline.
      void this.check();
    } else {
      const failure = await probeRelay(this.url, PROBE_MS, this.owner.token());
      this.noteConnection(!failure ? "made" : failure.refusesWebSockets ? "refused" : "failed");
    }
    if (this.#poll === poll) this.#pollLater();
  }

  #stopPolling(): void {
    clearTimeout(this.#poll);
    this.#poll = undefined;
    this.#refusals = 0;
  }
}
