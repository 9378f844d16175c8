/** What every front end does with jobs, beyond one call. */
import { MeshError } from "../base/errors.js";
import type { Page, ReadLog } from "../features/jobs/api.js";
import type { DaemonClient } from "./client.js";

export const JOB_ID = /^job-[0-9a-f]{12}$/;
const OUTPUT_ID = /^out-[0-9a-f]{12}$/;

interface Target {
  machine: string;
  signal?: AbortSignal;
}

/** A name means the job of that name that is running, or else the newest. */
export async function jobIdOf(client: DaemonClient, typed: string, target: Target): Promise<string> {
  if (JOB_ID.test(typed)) return typed;
  const { machine } = target;
  const { jobs } = await client.call("GET /v1/jobs", {}, target);
  const named = jobs.filter(({ name }) => name === typed);
  const running = named.filter(({ status }) => status === "running");
  if (running.length > 1) {
    throw new MeshError("invalid_argument", `${running.length} running jobs on ${machine} are called "${typed}".`, {
      suggestion: `Give one's id: ${running.map(({ jobId }) => jobId).join(", ")}`,
    });
  }
  const found = running[0] ?? named[0];
  if (found) return found.jobId;
  throw new MeshError("not_found", `No job on ${machine} has the name or id "${typed}".`, {
    suggestion: `See them with: ${client.name.startsWith("mcp:") ? "job_list" : `mesh job ls ${machine}`}`,
  });
}

/** Returns a function that reads the log of a job, given its id or name, or a command's saved output. */
export async function logReaderOf(
  client: DaemonClient,
  typed: string,
  target: Target,
): Promise<(query: ReadLog) => Promise<Page>> {
  if (OUTPUT_ID.test(typed))
    return (query) => client.call("GET /v1/outputs/:output", { output: typed, ...query }, target);
  const job = await jobIdOf(client, typed, target);
  return (query) => client.call("GET /v1/jobs/:job/logs", { job, ...query }, target);
}
