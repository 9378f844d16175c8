import { statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { PAGE_BYTES, type Job, type LogPage, type ReadLog } from "../../api/routes/jobs.js";
import { fromWholeCharacter, toWholeCharacter } from "../../api/utf8.js";
import { pollUntil } from "../../async.js";
import { isRunning, type ProcessId } from "../../platform/process-id.js";
import { endTree } from "../../platform/process-tree.js";
import { readNote } from "../../state/notes.js";
import { CANCEL_GRACE_MS, JOB_VARIABLE, JobFile, type JobEnd, type JobRecord } from "./folder.js";
import { listSegments, readLog } from "./log.js";

/** How long a cancel waits for the supervisor to record the end. */
const RECORD_WAIT_MS = 3000;

/** One job, as its folder shows it. The daemon keeps nothing of a job in memory. */
export class StoredJob {
  readonly id: string;

  private constructor(
    readonly folder: string,
    readonly record: JobRecord,
  ) {
    this.id = basename(folder);
  }

  static open(folder: string): StoredJob | undefined {
    const record = readNote<JobRecord>(join(folder, JobFile.record));
    return record && new StoredJob(folder, record);
  }

  get isRunning(): boolean {
    return this.#state() === "running";
  }

  /** Its supervisor is up, and has not yet started the command. */
  get isStarting(): boolean {
    return this.#leader() === undefined && this.isRunning;
  }

  /** Also true of a command that has outlived its supervisor. */
  get holdsCard(): boolean {
    return this.record.gpuIndex !== null && (this.isRunning || isRunning(this.#leader()));
  }

  describe(includeCommand: boolean): Job {
    const { name, command, cwd, gpuIndex, startedAt, ownerName } = this.record;
    const state = this.#state();
    const end = typeof state === "string" ? undefined : state;
    const segments = listSegments(this.folder);
    const logBytes = Math.max(segments.at(-1)?.end ?? 0, end?.logBytes ?? 0);
    const lastSign = statSync(join(this.folder, JobFile.process), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    const endedAt = state === "unknown" ? Math.max(startedAt, lastSign, segments.at(-1)?.changedAt ?? 0) : end?.endedAt;
    return {
      jobId: this.id,
      name,
      command: includeCommand ? command : undefined,
      cwd,
      status: typeof state === "string" ? state : state.status,
      exitCode: end?.exitCode ?? null,
      signal: end?.signal ?? null,
      timedOut: end?.timedOut ?? false,
      startedAt: new Date(startedAt).toISOString(),
      endedAt: endedAt === undefined ? null : new Date(endedAt).toISOString(),
      endedAtEstimated: state === "unknown",
      startedBy: ownerName,
      gpuIndex,
      logBytes,
      truncated: segments.reduce((kept, segment) => kept + segment.end - segment.start, 0) < logBytes,
    };
  }

  async waitForEnd(ms: number, signal?: AbortSignal): Promise<void> {
    await pollUntil(() => !this.isRunning, ms, signal);
  }

  async page(query: ReadLog, signal: AbortSignal): Promise<LogPage> {
    let page = this.#page(query);
    const hasNews = (): boolean => (page = this.#page(query)).content !== "" || page.status !== "running";
    if (query.waitSec && page.content === "") await pollUntil(hasNews, query.waitSec * 1000, signal);
    return page;
  }

  /** Returns whether every process was seen to end. */
  async cancel(): Promise<boolean> {
    const state = this.#state();
    if (typeof state !== "string") return true;
    try {
      if (state === "running") writeFileSync(join(this.folder, JobFile.cancel), "", { mode: 0o600 });
    } catch {
      // On a full disk the job is still ended, and shows as killed by the signal.
    }
    const hasEnded = await endTree(
      { leader: this.#leader(), mark: `${JOB_VARIABLE}=${this.id}` },
      "SIGTERM",
      CANCEL_GRACE_MS,
    );
    await this.waitForEnd(RECORD_WAIT_MS);
    return hasEnded && !this.isRunning;
  }

  #leader(): ProcessId | undefined {
    return readNote(join(this.folder, JobFile.process));
  }

  #state(): JobEnd | "running" | "unknown" {
    const readEnd = (): JobEnd | undefined => readNote(join(this.folder, JobFile.end));
    // It may record the end and go between our two looks.
    return readEnd() ?? (isRunning(this.record.supervisor) ? "running" : (readEnd() ?? "unknown"));
  }

  #page({ offsetBytes, maxBytes = PAGE_BYTES, encoding = "utf8" }: ReadLog): LogPage {
    const { status, exitCode, logBytes, truncated } = this.describe(false);
    const segments = listSegments(this.folder);
    const kept = segments.at(-1)?.end ?? 0;
    const lastRun = segments.findLast((segment, index) => segment.start !== segments[index - 1]?.end)?.start ?? 0;
    const wanted = Math.min(offsetBytes ?? Math.max(kept - maxBytes, lastRun), Math.max(kept, logBytes));
    const { start, bytes } = readLog(segments, wanted, maxBytes);

    const isText = encoding === "utf8";
    const fromWhole = isText && start > 0 ? fromWholeCharacter(bytes) : bytes;
    // Half a character waits for its rest, unless the rest will never come.
    const end = start + bytes.length;
    const isFinal = end < kept ? bytes.length < maxBytes : status !== "running";
    const content = isText && !isFinal ? toWholeCharacter(fromWhole) : fromWhole;
    const offset = end - fromWhole.length;
    return {
      jobId: this.id,
      status,
      exitCode,
      content: content.toString(encoding),
      offsetBytes: offset,
      nextOffsetBytes: offset + content.length,
      logBytes: Math.max(kept, logBytes),
      hasMore: end < kept,
      truncated,
      skippedBytes: start - wanted,
    };
  }
}
