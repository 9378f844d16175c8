import type { Change, Transfer } from "../api.js";

/** A result may go into an agent's context. Whoever wants them all listens. */
const MAX_KEPT = 200;

/** What a transfer has changed, over all its attempts. */
export class ChangeLog {
  /** The transfer waits for it, so a slow reader costs no memory. */
  listener: ((changes: Change[]) => Promise<void>) | undefined;
  /** For the listener, which may be a pager that a person is reading. */
  isWaiting = false;
  readonly #kept: Change[] = [];
  #count = 0;
  #deleted = 0;

  async add(changes: Change[]): Promise<void> {
    this.#kept.push(...changes.slice(0, MAX_KEPT - this.#kept.length));
    this.#count += changes.length;
    this.#deleted += changes.filter(({ action }) => action === "delete").length;
    this.isWaiting = true;
    await this.listener?.(changes);
    this.isWaiting = false;
  }

  describe(isRunning: boolean): Pick<Transfer, "deleted" | "changes" | "changeCount"> {
    return { deleted: this.#deleted, changes: isRunning ? undefined : this.#kept, changeCount: this.#count };
  }
}
