import { z } from "zod";
import { Command, Count, Environment, SystemText, Time, TimeoutSec, WaitSec, WholeText } from "../../base/schemas.js";
import { operation } from "../../rpc/operation.js";
import { DEFAULT_WAIT_SEC, LogStatus, PAGE_BYTES, Page, ReadLog } from "../../state/output-log/schemas.js";

export { DEFAULT_WAIT_SEC, PAGE_BYTES, Page, ReadLog };

export const JOB_ID = /^job-[0-9a-f]{12}$/;

const JobId = z.string().regex(JOB_ID, "is not a job's id, which the list of jobs gives as jobId");
/** About 16 KB of them. */
const JOBS_LISTED_BY_TOOL = 50;

export const Job = z.object({
  jobId: JobId,
  name: z.string().nullable(),
  command: z.string().optional(),
  cwd: z.string(),
  status: LogStatus,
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
  timeoutSec: TimeoutSec.optional(),
  elevated: z.boolean().optional(),
  idempotencyKey: z.string().min(1).max(200).optional().describe("Starts that repeat it give the same job"),
});

export const LogPage = z.object({ jobId: JobId, ...Page.shape });

export type Job = z.infer<typeof Job>;
export type StartJob = z.infer<typeof StartJob>;
export type LogPage = z.infer<typeof LogPage>;

export const start = operation({
  route: "POST /v1/jobs",
  summary: "Start a job",
  needs: "jobs",
  alsoNeeds: ({ elevated }) => (elevated ? ["elevated"] : []),
  audit: "job.start",
  auditedFields: ["command", "cwd", "gpuIndex", "elevated"],
  input: StartJob,
  output: Job,
});

export const status = operation({
  route: "GET /v1/jobs/:job",
  summary: "One job, waiting for its end if asked",
  needs: "jobs",
  audit: "job.status",
  isPolled: true,
  input: { job: JobId, waitSec: WaitSec.optional(), includeCommand: z.boolean().optional() },
  fieldFeatures: { includeCommand: "log-lines" },
  output: Job,
});

export const logs = operation({
  route: "GET /v1/jobs/:job/logs",
  summary: "A page of a job's log",
  needs: "jobs",
  audit: "job.logs",
  isPolled: true,
  input: { job: JobId, ...ReadLog.shape },
  fieldFeatures: {
    view: "log-lines",
    tailLines: "log-lines",
    grep: "log-lines",
    contextLines: "log-lines",
    waitFor: "log-lines",
  },
  output: LogPage,
});

export const list = operation({
  route: "GET /v1/jobs",
  summary: "The machine's jobs, newest first",
  needs: "jobs",
  audit: "job.list",
  isPolledByPage: true,
  input: { includeCommand: z.boolean().optional(), limit: Count.optional() },
  output: z.object({ jobs: z.array(Job), omitted: z.int().describe("Older jobs past the limit") }),
  tool: {
    name: "job_list",
    family: "jobs",
    effect: "reads",
    description: `A machine's newest ${JOBS_LISTED_BY_TOOL} jobs, running or finished in the last week, whoever started them.`,
    fixed: { limit: JOBS_LISTED_BY_TOOL },
  },
});

export const cancel = operation({
  route: "POST /v1/jobs/:job/cancel",
  summary: "End a job and all that it started",
  needs: "jobs",
  audit: "job.cancel",
  input: { job: JobId },
  output: Job.extend({ confirmed: z.boolean().describe("Every process was seen to end") }),
});
