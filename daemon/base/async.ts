/** Time-outs, abort handling and rate limits. */
import { once, type EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

/** The result of `work`, or undefined when `ms` pass first. The work itself goes on. */
export function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms, undefined);
    work.finally(() => clearTimeout(timer)).then(resolve, reject);
  });
}

/** Whether `emitter` emits `event` within `ms`. */
export function nextEvent(emitter: EventEmitter, event: string, ms: number): Promise<boolean> {
  const controller = new AbortController();
  const emitted = once(emitter, event, { signal: controller.signal });
  return within(ms, emitted)
    .then(Boolean)
    .finally(() => controller.abort());
}

/** Calls `action` once `signal` aborts, or now if it has. Returns a function that removes the listener. */
export function onAbort(signal: AbortSignal, action: () => void): () => void {
  if (signal.aborted) action();
  else signal.addEventListener("abort", action, { once: true });
  return () => signal.removeEventListener("abort", action);
}

/** Polls, at growing intervals, until `check` passes, `ms` have gone by, or `signal` aborts (which throws). */
export async function pollUntil(check: () => boolean, ms: number, signal?: AbortSignal): Promise<void> {
  const start = performance.now();
  for (let waited = 0; !check() && waited < ms; waited = performance.now() - start) {
    await sleep(Math.min(5 + waited / 10, 100, ms - waited));
    signal?.throwIfAborted();
  }
}

/** A function that runs `action` in the next turn of the event loop, once however often it is called until then. */
export function oncePerTurn(action: () => void): () => void {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    setImmediate(() => {
      isDue = false;
      action();
    });
  };
}

/** Allows bursts of `capacity`, refilled evenly over `periodMs`. */
export class RateLimit {
  #tokens: number;
  #countedAt = performance.now();

  constructor(
    private readonly capacity: number,
    private readonly periodMs: number,
  ) {
    this.#tokens = capacity;
  }

  take(amount = 1): boolean {
    const now = performance.now();
    this.#tokens = Math.min(this.capacity, this.#tokens + ((now - this.#countedAt) * this.capacity) / this.periodMs);
    this.#countedAt = now;
    if (this.#tokens < amount) return false;
    this.#tokens -= amount;
    return true;
  }
}

export function ignore(): void {}
