import { randomUUID } from "node:crypto";
import { MeshError } from "../base/errors.js";
import { repeatIfLost } from "../base/retry.js";
import type { Job, StartJob } from "../features/jobs/api.js";
import type { DaemonClient } from "./client.js";
import { JOB_ID } from "./jobs.js";

const RETRY_TIMEOUT_MS = 20_000;

/** Asks again when the reply is lost. The key keeps the job from starting twice. */
export function startJob(client: DaemonClient, machine: string, request: StartJob, signal?: AbortSignal): Promise<Job> {
  const body = withKey(request);
  return repeatIfLost(() => client.call("POST /v1/jobs", body, { machine, signal }), RETRY_TIMEOUT_MS);
}

/** The same for a caller that wants only the id, which can be checked without loading the schemas. */
export async function startJobForId(client: DaemonClient, machine: string, request: StartJob): Promise<string> {
  const body = withKey(request);
  const { jobId } = await repeatIfLost(
    () => client.callUnchecked("POST /v1/jobs", body, { machine }),
    RETRY_TIMEOUT_MS,
  );
  if (typeof jobId === "string" && JOB_ID.test(jobId)) return jobId;
  throw new MeshError("bad_reply", "The other machine's reply is malformed: it has no job id.");
}

function withKey(request: StartJob): StartJob {
  return { ...request, idempotencyKey: request.idempotencyKey ?? randomUUID() };
}
