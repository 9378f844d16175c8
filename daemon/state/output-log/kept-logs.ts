/** A folder of logs that are kept for a while after their programs end, within limits on their size and number. */
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { isShortage } from "../../platform/processes.js";
import { subfolder } from "../folder.js";
import { attempt } from "../notes.js";
import { readRecord, StoredTime } from "../records.js";
import { replaceJson } from "../replace.js";
import type { StoredLog } from "./page.js";
import { LogStatus } from "./schemas.js";
import { listNames, listSegments, sizeOf, unreadable } from "./segments.js";

const RECORD_FILE = "record.json";

const LogEnd = z.object({ status: LogStatus, exitCode: z.int().nullable(), logBytes: z.int().optional() });
const LogRecord = z.object({
  owner: z.string(),
  cols: z.int().min(2).max(1000).optional(),
  end: LogEnd.extend({ endedAt: StoredTime }).optional(),
});
export type LogEnd = z.infer<typeof LogEnd>;
type LogRecord = z.infer<typeof LogRecord>;

/** The limits count only logs that have ended. */
export interface Retention {
  keepMs: number;
  maxBytes: number;
  maxCount: number;
}

interface Entry extends LogRecord {
  /** Set at the end. */
  keptBytes?: number;
}

export class KeptLogs {
  #loaded: Map<string, Entry> | undefined;

  /** `endOf` is asked about a log with no end on record, and returns undefined while it is being written. */
  constructor(
    private readonly home: string,
    private readonly name: string,
    private readonly retention: Retention,
    private readonly endOf: (id: string) => LogEnd | undefined,
  ) {}

  /** Returns the folder to write the log in. */
  create(id: string, record: Omit<LogRecord, "end">): string {
    this.forgetOld();
    const folder = join(subfolder(this.home, this.name), id);
    try {
      mkdirSync(folder, { mode: 0o700 });
      replaceJson(join(folder, RECORD_FILE), record, { durable: false });
    } catch (error) {
      this.remove(id);
      throw error;
    }
    this.#entries.set(id, { ...record });
    return folder;
  }

  /** Starts the time that it is kept for. */
  finish(id: string, end: LogEnd): void {
    this.#recordEnd(id, end);
    this.forgetOld();
  }

  /** Undefined once its time is up. */
  open(id: string): (StoredLog & { owner: string }) | undefined {
    const entry = this.#entries.get(id);
    if (!entry || this.#hasExpired(entry)) return undefined;
    const folder = this.#folderOf(id);
    const state: StoredLog["state"] = () => {
      const { status = "running", exitCode = null, logBytes = 0 } = entry.end ?? this.endOf(id) ?? {};
      return { status, exitCode, ...sizeOf(listSegments(folder), logBytes) };
    };
    return { folder, owner: entry.owner, cols: entry.cols, state };
  }

  remove(id: string): void {
    attempt(() => rmSync(this.#folderOf(id), { recursive: true, force: true }));
    this.#entries.delete(id);
  }

  /** Past a limit, the owner who has the most loses its oldest log, so that nobody can push out another's few. */
  forgetOld(): void {
    for (const [id, entry] of this.#entries) {
      const end = entry.end ? undefined : this.endOf(id);
      if (end) this.#recordEnd(id, end);
      if (this.#hasExpired(entry)) this.remove(id);
    }
    this.#trim(this.retention.maxBytes, ({ keptBytes = 0 }) => keptBytes);
    this.#trim(this.retention.maxCount, () => 1);
  }

  #trim(limit: number, costOf: (entry: Entry) => number): void {
    const ended = [...this.#entries].filter(([, { end }]) => end);
    ended.sort(([, a], [, b]) => (a.end?.endedAt ?? 0) - (b.end?.endedAt ?? 0));
    const used = new Map<string, number>();
    for (const [, entry] of ended) used.set(entry.owner, (used.get(entry.owner) ?? 0) + costOf(entry));
    while ([...used.values()].reduce((sum, cost) => sum + cost, 0) > limit) {
      const [owner, most] = [...used].reduce((a, b) => (b[1] > a[1] ? b : a));
      const oldest = ended.findIndex(([, entry]) => entry.owner === owner);
      for (const [id, entry] of ended.splice(oldest, 1)) {
        used.set(owner, most - costOf(entry));
        this.remove(id);
      }
    }
  }

  #recordEnd(id: string, end: LogEnd): void {
    const entry = this.#entries.get(id);
    if (!entry || entry.end) return;
    entry.end = { ...end, endedAt: Date.now() };
    attempt(() => replaceJson(join(this.#folderOf(id), RECORD_FILE), LogRecord.parse(entry), { durable: false }));
    entry.keptBytes = this.#keptBytesOf(id);
  }

  #hasExpired({ end }: Entry): boolean {
    return end !== undefined && Date.now() - end.endedAt > this.retention.keepMs;
  }

  get #entries(): Map<string, Entry> {
    this.#loaded ??= new Map(listNames(join(this.home, this.name)).map((id) => [id, this.#load(id)]));
    return this.#loaded;
  }

  /** A log whose record is damaged has no owner, and still goes in its time. */
  #load(id: string): Entry {
    const { content = { owner: "" } } = readRecord(join(this.#folderOf(id), RECORD_FILE), LogRecord, (error) => {
      if (isShortage(error)) throw unreadable(error);
    });
    return { ...content, keptBytes: this.#keptBytesOf(id) };
  }

  #keptBytesOf(id: string): number {
    return listSegments(this.#folderOf(id)).reduce((sum, { start, end }) => sum + end - start, 0);
  }

  #folderOf(id: string): string {
    return join(this.home, this.name, id);
  }
}
