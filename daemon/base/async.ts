/** Bounded waits. */

/** The result of `work`, or undefined when `ms` pass first. The work itself goes on. */
export async function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  try {
    return await Promise.race([
      work,
      new Promise<undefined>((resolve) => (timer = setTimeout(() => resolve(undefined), ms))),
    ]);
  } finally {
    clearTimeout(timer);
  }
}

/** Calls `action` once `signal` aborts, or now if it has. Returns a function that withdraws it. */
export function onAbort(signal: AbortSignal, action: () => void): () => void {
  if (signal.aborted) action();
  else signal.addEventListener("abort", action, { once: true });
  return () => signal.removeEventListener("abort", action);
}

/** Looks often at first and then less, until `check` passes, `ms` have gone by, or `signal` aborts (which throws). */
export async function pollUntil(check: () => boolean, ms: number, signal?: AbortSignal): Promise<void> {
  const start = performance.now();
  for (let waited = 0; !check() && waited < ms; waited = performance.now() - start) {
    await new Promise((resolve) => setTimeout(resolve, Math.min(5 + waited / 10, 100, ms - waited)));
    signal?.throwIfAborted();
  }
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
