import { z } from "zod";
import { MAX_TIMEOUT_SEC, MAX_WAIT_SEC } from "../../base/limits.js";
import {
  Environment,
  QueryCount,
  QueryFlag,
  QuerySeconds,
  SystemText,
  Time,
  WholeText,
  type MachineRouteSpec,
} from "../../base/schemas.js";
import { Command } from "../exec/api.js";

export const PAGE_BYTES = 16 * 1024;

export const JOB_ID = /^job-[0-9a-f]{12}$/;

const JobId = z.string().regex(JOB_ID, "is not a job's id, which the list of jobs gives as jobId");
const params = z.strictObject({ job: JobId });
const waitSec = QuerySeconds.pipe(z.number().max(MAX_WAIT_SEC)).optional();
const Status = z.enum(["running", "exited", "cancelled", "unknown"]);

export const Job = z.object({
  jobId: JobId,
  name: z.string().nullable(),
  command: z.string().optional(),
  cwd: z.string(),
  status: Status,
  exitCode: z.int().nullable().describe("128+n for signal n; null unless the status is exited"),
  signal: z.string().nullable(),
  timedOut: z.boolean().describe("Cancelled by its own timeoutSec"),
  startedAt: Time,
  endedAt: Time.nullable(),
  endedAtEstimated: z.boolean(),
  startedBy: z.string(),
  gpuIndex: z.int().nullable(),
  logBytes: z.int().describe("All that it has written, whether or not that is still kept"),
  truncated: z.boolean().describe("Part of the log was dropped"),
  damaged: z.boolean().optional().describe("Its record is unreadable: its name, command, cwd and starter are lost"),
});

export const StartJob = z.strictObject({
  command: Command,
  name: z.string().min(1).max(200).optional(),
  cwd: SystemText.min(1).optional(),
  env: Environment.optional(),
  stdin: WholeText.optional(),
  gpuIndex: z.int().min(0).optional().describe("Reserve this NVIDIA card"),
  timeoutSec: z.number().positive().max(MAX_TIMEOUT_SEC).optional(),
  elevated: z.boolean().optional(),
  idempotencyKey: z.string().min(1).max(200).optional().describe("Starts that repeat it give the same job"),
});

export const ReadLog = z.strictObject({
  offsetBytes: QueryCount.optional().describe("From the job's first byte; the tail by default"),
  maxBytes: QueryCount.pipe(
    z
      .int()
      .min(4)
      .max(1024 * 1024),
  ).optional(),
  waitSec: waitSec.describe("Wait for output past the offset"),
  encoding: z.enum(["utf8", "base64"]).optional(),
});

export const LogPage = z.object({
  jobId: JobId,
  status: Status,
  exitCode: z.int().nullable(),
  content: z.string(),
  invalidUtf8: z.boolean().optional().describe("The content has U+FFFD in place of bytes that were not UTF-8"),
  offsetBytes: z.int(),
  nextOffsetBytes: z.int(),
  logBytes: z.int(),
  hasMore: z.boolean(),
  truncated: z.boolean(),
  skippedBytes: z.int().describe("Dropped between the offset asked for and this page"),
});

export type Job = z.infer<typeof Job>;
export type StartJob = z.infer<typeof StartJob>;
export type ReadLog = z.infer<typeof ReadLog>;
export type LogPage = z.infer<typeof LogPage>;

const needs = "jobs";

export const jobRoutes = {
  "POST /v1/jobs": { summary: "Start a job", needs, action: "job.start", body: StartJob, reply: Job },
  "GET /v1/jobs": {
    summary: "The machine's jobs, newest first",
    needs,
    action: "job.list",
    query: z.strictObject({ includeCommand: QueryFlag.optional(), limit: QueryCount.optional() }),
    reply: z.object({ jobs: z.array(Job), omitted: z.int().describe("Older jobs past the limit") }),
  },
  "GET /v1/jobs/:job": {
    summary: "One job, waiting for its end if asked",
    needs,
    action: "job.status",
    params,
    query: z.strictObject({ waitSec }),
    reply: Job,
  },
  "GET /v1/jobs/:job/logs": {
    summary: "A page of a job's log",
    needs,
    action: "job.logs",
    params,
    query: ReadLog,
    reply: LogPage,
  },
  "POST /v1/jobs/:job/cancel": {
    summary: "End a job and all that it started",
    needs,
    action: "job.cancel",
    params,
    reply: Job.extend({ confirmed: z.boolean().describe("Every process was seen to end") }),
  },
} as const satisfies Record<string, MachineRouteSpec>;
