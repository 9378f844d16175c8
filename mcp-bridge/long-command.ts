import { messageOf } from "../daemon/base/errors.js";
import { MAX_WAIT_SEC } from "../daemon/base/limits.js";
import { joinEnds } from "../daemon/base/text.js";
import type { DaemonClient } from "../daemon/client/client.js";
import { startJob } from "../daemon/client/start-job.js";
import { PAGE_BYTES, type LogPage, type StartJob } from "../daemon/features/jobs/api.js";

/** A command that may outlast the call runs as a job, and is answered in the shape of any other command. */
export async function runAsJob(
  client: DaemonClient,
  typed: string,
  request: StartJob,
  signal: AbortSignal,
): Promise<object> {
  const startedAt = performance.now();
  const { id: machine } = await client.call("GET /v1/machines/:machine", { machine: typed }, { signal });
  // A start is let finish even when the agent cancels, so that there is a job to cancel.
  const { jobId } = await startJob(client, machine, { ...request, name: "run_command" });
  const answer = (facts: object): object => ({
    machineId: machine,
    command: request.command,
    jobId,
    durationMs: Math.round(performance.now() - startedAt),
    exitCode: null,
    signal: null,
    stdout: "",
    stderr: "",
    truncated: false,
    ...facts,
  });
  const read = (offsetBytes: number | undefined, maxBytes: number): Promise<LogPage> =>
    client.call("GET /v1/jobs/:job/logs", { job: jobId, offsetBytes, maxBytes }, { machine, signal });

  try {
    const waitSec = Math.max(0, Math.floor(MAX_WAIT_SEC - (performance.now() - startedAt) / 1000));
    const state = await client.call("GET /v1/jobs/:job", { job: jobId, waitSec }, { machine, signal });
    const head = await read(0, state.logBytes > PAGE_BYTES ? PAGE_BYTES / 2 : PAGE_BYTES);
    const tail = state.logBytes > PAGE_BYTES ? await read(undefined, PAGE_BYTES / 2) : undefined;
    const stdoutOmittedBytes = tail ? tail.offsetBytes - head.nextOffsetBytes : 0;
    return answer({
      status: state.timedOut ? "timed_out" : state.status,
      exitCode: state.exitCode,
      signal: state.signal,
      stdout: tail ? joinEnds(head.content, stdoutOmittedBytes, tail.content) : head.content,
      truncated: tail !== undefined,
      stdoutOmittedBytes,
      stdoutInvalidUtf8: tail?.invalidUtf8 || head.invalidUtf8,
      nextOffsetBytes: (tail ?? head).nextOffsetBytes,
      ...(state.status === "running" && { note: "Still running, as a job. Follow it with job_status and job_logs." }),
    });
  } catch (error) {
    if (signal.reason === "cancelled")
      await client.call("POST /v1/jobs/:job/cancel", { job: jobId }, { machine }).catch(() => {});
    return answer({ status: "unknown", reason: `${messageOf(error)} It runs as a job, so ask job_status.` });
  }
}
