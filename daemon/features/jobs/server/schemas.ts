/** What the daemon accepts in a job's files. They are apart from `folder.ts` so that a supervisor need not load zod. */
import { z } from "zod";
import type { ProcessId } from "../../../platform/processes.js";
import type { JobEnd, JobRecord } from "./folder.js";

const Moment = z.number().min(0).max(Date.UTC(9999, 0));

/** A pid below 1 would name a whole group, or every process. */
export const StoredProcess: z.ZodType<ProcessId> = z.object({
  pid: z.int().min(1),
  stamp: z.string(),
  isSudo: z.boolean().optional(),
});

export const StoredRecord: z.ZodType<JobRecord> = z.object({
  name: z.string().nullable(),
  command: z.string(),
  cwd: z.string(),
  owner: z.string(),
  ownerName: z.string(),
  gpuIndex: z.int().nullable(),
  startedAt: Moment,
  supervisor: StoredProcess,
});

export const StoredEnd: z.ZodType<JobEnd> = z.object({
  status: z.enum(["exited", "cancelled"]),
  exitCode: z.int().nullable(),
  signal: z.string().nullable(),
  timedOut: z.boolean(),
  endedAt: Moment,
  logBytes: z.int().min(0),
});
