/** Reads and checks a job's files. This is apart from `folder.ts` so that a supervisor need not load zod. */
import { z } from "zod";
import { isShortage } from "../../../platform/processes.js";
import { readRecord, StoredProcess, StoredTime, type RecordFile } from "../../../state/records.js";
import type { JobEnd, JobRecord } from "./folder.js";
import { unreadable } from "../../../state/output-log/segments.js";

export function readJobFile<Content>(path: string, schema: z.ZodType<Content>): RecordFile<Content> {
  return readRecord(path, schema, (error) => {
    if (isShortage(error)) throw unreadable(error);
  });
}

export const StoredRecord: z.ZodType<JobRecord> = z.object({
  name: z.string().nullable(),
  command: z.string(),
  cwd: z.string(),
  owner: z.string(),
  ownerName: z.string(),
  gpuIndex: z.int().nullable(),
  startedAt: StoredTime,
  supervisor: StoredProcess,
});

export const StoredEnd: z.ZodType<JobEnd> = z.object({
  status: z.enum(["exited", "cancelled"]),
  exitCode: z.int().nullable(),
  signal: z.string().nullable(),
  timedOut: z.boolean(),
  endedAt: StoredTime,
  logBytes: z.int().min(0),
});
