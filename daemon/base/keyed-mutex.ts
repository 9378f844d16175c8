import { ignore } from "./async.js";

/** Runs work on one path in order of arrival. */
export class Turns {
  readonly #latest = new Map<string, Promise<void>>();

  async take<T>(path: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#latest.get(path) ?? Promise.resolve()).then(work);
    const turn = result.then(ignore, ignore);
    this.#latest.set(path, turn);
    await turn;
    if (this.#latest.get(path) === turn) this.#latest.delete(path);
    return result;
  }
}
