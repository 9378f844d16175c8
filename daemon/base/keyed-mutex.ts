import { ignore } from "./async.js";

/** Runs work with the same key one at a time, in order of arrival. */
export class KeyedMutex {
  readonly #latest = new Map<string, Promise<void>>();

  async run<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#latest.get(key) ?? Promise.resolve()).then(work);
    const settled = result.then(ignore, ignore);
    this.#latest.set(key, settled);
    await settled;
    if (this.#latest.get(key) === settled) this.#latest.delete(key);
    return result;
  }
}
