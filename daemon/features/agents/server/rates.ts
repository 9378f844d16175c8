import { MeshError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { AGENT_LIMITS } from "../limits.js";

const NOUNS = { opens: "open helpers", sends: "send messages", others: "ask about helpers" };

export type CallKind = keyof typeof NOUNS;

/** Each owner's calls in the last minute. A bucket that refills would let twice the stated number through. */
export class Rates {
  readonly #times = new Map<string, number[]>();

  take(owner: string, kind: CallKind): void {
    const now = performance.now();
    for (const [key, times] of this.#times)
      if (now - (times.at(-1) ?? 0) >= TIMEOUTS.helperRateWindow) this.#times.delete(key);
    const key = `${owner} ${kind}`;
    const recent = (this.#times.get(key) ?? []).filter((time) => now - time < TIMEOUTS.helperRateWindow);
    const limit = AGENT_LIMITS[`${kind}PerMinute`];
    if (recent.length >= limit) {
      throw new MeshError("rate_limited", `A machine may ${NOUNS[kind]} ${limit} times a minute.`, {
        suggestion: `Try again in ${Math.ceil(((recent[0] ?? now) + TIMEOUTS.helperRateWindow - now) / 1000)} s.`,
      });
    }
    this.#times.set(key, [...recent, now]);
  }
}
