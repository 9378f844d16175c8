import { randomUUID } from "node:crypto";
import { repeatIfLost } from "../base/retry.js";
import type { Job, StartJob } from "../features/jobs/api.js";
import type { DaemonClient } from "./client.js";

const RETRY_TIMEOUT_MS = 20_000;

/** Asks again when the reply is lost. The key keeps the job from starting twice. */
export function startJob(client: DaemonClient, machine: string, request: StartJob, signal?: AbortSignal): Promise<Job> {
  const body = { ...request, idempotencyKey: request.idempotencyKey ?? randomUUID() };
  return repeatIfLost(() => client.call("POST /v1/jobs", body, { machine, signal }), RETRY_TIMEOUT_MS);
}
