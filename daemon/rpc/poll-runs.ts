import type { ClientName } from "../base/client-name.js";
import type { Operation } from "./operation.js";

/** The reads of a polled operation are one entry until they pause for `gapMs`, or have gone on for `renewMs`. */
const POLLING = { gapMs: 60_000, renewMs: 86_400_000, maxTracked: 4096 };

export function isPagePoll(operation: Operation | undefined, client: ClientName | undefined): boolean {
  return operation?.isPolledByPage === true && client === "web";
}

/** Tells the first request of a run of polls, which gets an audit entry, from the rest. */
export class PollRuns {
  /** The least recently read comes first. */
  readonly #runs = new Map<string, { recordedAt: number; readAt: number }>();

  /** `subject` is whatever tells one run from another. */
  isRepeat(subject: unknown[], startedAt = performance.now()): boolean {
    const key = JSON.stringify(subject);
    const now = performance.now();
    const last = this.#runs.get(key);
    const isRepeat =
      last !== undefined && startedAt - last.readAt < POLLING.gapMs && now - last.recordedAt < POLLING.renewMs;
    this.#runs.delete(key);
    this.#runs.set(key, { recordedAt: isRepeat ? last.recordedAt : now, readAt: now });
    const [oldest] = this.#runs.keys();
    if (oldest !== undefined && this.#runs.size > POLLING.maxTracked) this.#runs.delete(oldest);
    return isRepeat;
  }
}
