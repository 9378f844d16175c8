import { renderText } from "../daemon/base/terminal-text/text-stream.js";
import type { DaemonClient } from "../daemon/client/client.js";
import { startJobForId } from "../daemon/client/start-job.js";
import type { StartJob } from "../daemon/features/jobs/api.js";
import { describeEnd } from "./follow-job.js";
import { print, say } from "./output.js";

/** Long enough for a shell to find that a command is missing. */
const EARLY_FAILURE_SEC = 0.5;
const FAILURE_LINES = 5;

/** Prints the job's id, and then says how it has begun. */
export async function startAndWatch(client: DaemonClient, machine: string, request: StartJob): Promise<void> {
  const jobId = await startJobForId(client, machine, request);
  print(jobId);
  // The job has started, whatever becomes of this look at it.
  const failure = await earlyFailure(client, machine, jobId).catch(() => undefined);
  say(...(failure ?? [`Started. To follow it: mesh job logs -f ${machine} ${jobId}`]));
}

/** What to say of a job that fails as soon as it starts. */
async function earlyFailure(client: DaemonClient, machine: string, job: string): Promise<string[] | undefined> {
  const early = await client.callUnchecked("GET /v1/jobs/:job", { job, waitSec: EARLY_FAILURE_SEC }, { machine });
  if (early.status === "running" || early.exitCode === 0) return undefined;
  const found = await client.call("GET /v1/jobs/:job", { job }, { machine });
  const { content } = await client.call("GET /v1/jobs/:job/logs", { job, maxBytes: 2048 }, { machine });
  const lines = renderText(content).split("\n").filter(Boolean).slice(-FAILURE_LINES);
  return [`mesh: The job has already failed: it ${describeEnd(found)}.`, ...lines.map((line) => `  ${line}`)];
}
