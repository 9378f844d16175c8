import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { hasLostLock } from "./lock.js";

const INTERVAL_MS = 3_600_000;

/** Deletes old data from the state folder: at the start, and then every hour. */
export class Housekeeping {
  readonly #timers: NodeJS.Timeout[] = [];

  constructor(
    private readonly home: string,
    private readonly log: Log,
  ) {}

  schedule(what: string, deleteOld: () => unknown): void {
    void this.#run(what, deleteOld);
    this.#timers.push(setInterval(() => void this.#run(what, deleteOld), INTERVAL_MS).unref());
  }

  stop(): void {
    this.#timers.forEach(clearInterval);
  }

  async #run(what: string, deleteOld: () => unknown): Promise<void> {
    try {
      // The folder may now belong to another daemon.
      if (!hasLostLock(this.home)) await deleteOld();
    } catch (error) {
      this.log.warn(`deleting old ${what} failed: ${messageOf(error)}`);
    }
  }
}
