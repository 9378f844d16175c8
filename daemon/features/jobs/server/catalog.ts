/** Finds the jobs in the jobs folder. A finished job no longer changes, so its summary is read once and cached. */
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate as yieldToLoop, setTimeout as sleep } from "node:timers/promises";
import { JOB_ID } from "../api.js";
import { JobFile } from "./folder.js";
import { StoredJob } from "./job.js";
import { listNames } from "../../../state/output-log/segments.js";

/** How many jobs are read before yielding to the event loop. */
const BATCH = 50;
const CLEANUP_PAUSE_MS = 10;

export interface Summary {
  id: string;
  owner: string;
  startedAt: number;
  endedAt: number | undefined;
}

export class Catalog {
  /** Undefined for one that is known to have finished, and has not been read yet. */
  #finished = new Map<string, Summary | undefined>();

  constructor(private readonly folder: string) {}

  open(id: string): StoredJob | undefined {
    return StoredJob.open(join(this.folder, id));
  }

  /** Call before an id is used again. */
  forget(id: string): void {
    this.#finished.delete(id);
  }

  /** Those with no end on record: running, or vanished. */
  unfinished(): StoredJob[] {
    return this.#ids().flatMap((id) => {
      if (this.#finished.has(id)) return [];
      if (!existsSync(join(this.folder, id, JobFile.end))) return this.open(id) ?? [];
      this.#finished.set(id, undefined);
      return [];
    });
  }

  async newestFirst(): Promise<Summary[]> {
    const summaries = await inBatches(this.#ids(), (id) => this.#summarize(id));
    return summaries.sort((a, b) => b.startedAt - a.startedAt);
  }

  /** It goes slowly, since nothing waits for it. */
  async removeEndedBefore(time: number): Promise<void> {
    const pause = (): Promise<void> => sleep(CLEANUP_PAUSE_MS, undefined, { ref: false });
    await pause();
    const ids = this.#ids();
    const present = new Set(ids);
    this.#finished = new Map([...this.#finished].filter(([id]) => present.has(id)));
    for (const { id, endedAt } of await inBatches(ids, (each) => this.#summarize(each), pause)) {
      // The id may have gone to a new job since it was read.
      if ((endedAt ?? Infinity) >= time || (this.open(id)?.endedAt ?? Infinity) >= time) continue;
      await rm(join(this.folder, id), { recursive: true, force: true });
      this.forget(id);
    }
  }

  #ids(): string[] {
    return listNames(this.folder).filter((name) => JOB_ID.test(name));
  }

  #summarize(id: string): Summary | undefined {
    const known = this.#finished.get(id);
    if (known) return known;
    const job = this.open(id);
    if (!job) return undefined;
    const { end } = job;
    // Without its record, only a recorded end shows that a job is over.
    const endedAt = end?.endedAt ?? (job.isDamaged ? undefined : job.endedAt);
    const summary = { id, owner: job.record.owner, startedAt: job.record.startedAt, endedAt };
    if (end && !job.isDamaged) this.#finished.set(id, summary);
    return summary;
  }
}

/** Maps `items` a batch at a time, and leaves out what maps to undefined. */
export async function inBatches<Item, Result>(
  items: Item[],
  map: (item: Item) => Result | undefined,
  pause: () => Promise<void> = yieldToLoop,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const [index, item] of items.entries()) {
    if (index > 0 && index % BATCH === 0) await pause();
    const result = map(item);
    if (result !== undefined) results.push(result);
  }
  return results;
}
