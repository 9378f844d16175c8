import { existsSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { pollUntil } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { isRunning, type ProcessId } from "../../../platform/processes.js";
import { endTree } from "../../../platform/process-tree.js";
import { attempt } from "../../../state/notes.js";
import { StoredProcess } from "../../../state/records.js";
import type { Job, LogPage, ReadLog } from "../api.js";
import { JOB_VARIABLE, JobFile, type JobEnd, type JobRecord } from "./folder.js";
import { readPage, type StoredLog } from "../../../state/output-log/page.js";
import { listSegments, sizeOf } from "../../../state/output-log/segments.js";
import { readJobFile, StoredEnd, StoredRecord } from "./read.js";

/** How long a cancel waits for the supervisor to record the end. */
const RECORD_WAIT_MS = 3000;

/** Stands in for a damaged record, so that the job's end, log and processes stay in reach. No guest owns it. */
const LOST_RECORD = { name: null, command: "", cwd: "", owner: "", ownerName: "", gpuIndex: null };

/** One job, as its folder shows it. */
export class StoredJob {
  readonly id: string;

  private constructor(
    readonly folder: string,
    readonly record: Omit<JobRecord, "supervisor"> & Partial<JobRecord>,
  ) {
    this.id = basename(folder);
  }

  static open(folder: string): StoredJob | undefined {
    const { content: record, isAbsent } = readJobFile(join(folder, JobFile.record), StoredRecord);
    if (record) return new StoredJob(folder, record);
    if (isAbsent && !existsSync(join(folder, JobFile.process))) return undefined;
    return new StoredJob(folder, { ...LOST_RECORD, startedAt: changedAt(folder) });
  }

  get isDamaged(): boolean {
    return this.record.supervisor === undefined;
  }

  /** What its supervisor recorded. */
  get end(): JobEnd | undefined {
    return readJobFile(join(this.folder, JobFile.end), StoredEnd).content;
  }

  /** Undefined while it runs, and an estimate if it vanished. */
  get endedAt(): number | undefined {
    return this.#endedAt(this.#state());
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
    const endedAt = this.#endedAt(state);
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
      ...sizeOf(listSegments(this.folder), end?.logBytes),
      damaged: this.isDamaged || undefined,
    };
  }

  async waitForEnd(ms: number, signal?: AbortSignal): Promise<void> {
    await pollUntil(() => !this.isRunning, ms, signal);
  }

  async page(query: ReadLog, signal: AbortSignal): Promise<LogPage> {
    const log = { folder: this.folder, state: () => this.#logState() };
    return { jobId: this.id, ...(await readPage(log, query, signal)) };
  }

  /** Returns whether every process was seen to end. */
  async cancel(): Promise<boolean> {
    const state = this.#state();
    if (typeof state !== "string") return true;
    // On a full disk the job is still ended, and shows as killed by the signal.
    if (state === "running") attempt(() => writeFileSync(join(this.folder, JobFile.cancel), "", { mode: 0o600 }));
    const tree = { leader: this.#leader(), mark: `${JOB_VARIABLE}=${this.id}` };
    const hasEnded = await endTree(tree, "SIGTERM", TIMEOUTS.jobCancelGrace);
    await this.waitForEnd(RECORD_WAIT_MS);
    return hasEnded && !this.isRunning;
  }

  #leader(): ProcessId | undefined {
    return readJobFile(join(this.folder, JobFile.process), StoredProcess).content;
  }

  #state(): JobEnd | "running" | "unknown" {
    // The end is read twice, since the supervisor may record it and exit in between.
    return this.end ?? (isRunning(this.record.supervisor ?? this.#leader()) ? "running" : (this.end ?? "unknown"));
  }

  #endedAt(state: JobEnd | "running" | "unknown"): number | undefined {
    if (state === "running") return undefined;
    if (state !== "unknown") return state.endedAt;
    const lastSign = changedAt(join(this.folder, JobFile.process));
    return Math.max(this.record.startedAt, lastSign, listSegments(this.folder).at(-1)?.changedAt ?? 0);
  }

  #logState(): ReturnType<StoredLog["state"]> {
    if (!existsSync(this.folder)) {
      throw new MeshError("not_found", `The folder of ${this.id} was deleted on that machine, and its log with it.`, {
        suggestion: "The command itself may still be running there.",
      });
    }
    const { status, exitCode, logBytes, truncated } = this.describe(false);
    return { status, exitCode, logBytes, truncated };
  }
}

/** 0 when it cannot be read. */
function changedAt(path: string): number {
  try {
    return statSync(path).mtimeMs;
  } catch {
    return 0;
  }
}
