/** What a job's folder holds. Supervisors of earlier releases go on writing these, so they may only gain fields. */
import type { Launch } from "../../../platform/launch.js";
import type { ProcessId } from "../../../platform/processes.js";

export const JobFile = {
  /** `JobRecord`, by the daemon, before the job starts. */
  record: "job.json",
  /** The command's `ProcessId`. The supervisor touches it regularly, which dates the end of a job that vanishes. */
  process: "process.json",
  /** Empty; by the daemon, before it signals anything. */
  cancel: "cancel",
  /** `JobEnd`, by the supervisor. */
  end: "end.json",
  /** Disk space that is freed at the end, so that a full disk still takes the last output and the exit code. */
  reserve: "reserve",
} as const;

export interface JobRecord {
  name: string | null;
  command: string;
  cwd: string;
  owner: string;
  ownerName: string;
  gpuIndex: number | null;
  startedAt: number;
  supervisor: ProcessId;
}

export interface JobEnd {
  status: "exited" | "cancelled";
  exitCode: number | null;
  signal: string | null;
  timedOut: boolean;
  endedAt: number;
  logBytes: number;
}

export interface JobRequest {
  jobId: string;
  launch: Launch;
  stdin: string | undefined;
  timeoutSec: number | undefined;
}

export const JOB_VARIABLE = "MESH_JOB_ID";
