import { messageOf } from "../daemon/base/errors.js";
import { MAX_WAIT_SEC } from "../daemon/base/limits.js";
import { joinEnds } from "../daemon/base/text.js";
import type { DaemonClient } from "../daemon/client/client.js";
import { startJob } from "../daemon/client/start-job.js";
import type { ExecResult, ExecStart } from "../daemon/features/exec/api.js";
import { PAGE_BYTES, type Page } from "../daemon/features/jobs/api.js";
import { readInView } from "./log-view.js";

export type CommandRequest = Omit<ExecStart, "saveOutput"> & {
  timeoutSec: number;
  stdin?: string;
  reconnectSec?: number;
};
export type CommandResult = Omit<ExecResult, "status"> & {
  status: string;
  jobId?: string;
  nextOffsetBytes?: number;
  note?: string;
};

/** A command that may outlast the call runs as a job, and is answered in the shape of any other command. */
export async function runAsJob(
  client: DaemonClient,
  typed: string,
  { command, cwd, env, stdin, elevated, timeoutSec, view, maxOutputBytes = PAGE_BYTES }: CommandRequest,
  signal: AbortSignal,
): Promise<CommandResult> {
  const startedAt = performance.now();
  const { id: machine } = await client.call("GET /v1/machines/:machine", { machine: typed }, { signal });
  // A start is let finish even when the agent cancels, so that there is a job to cancel.
  const request = { command, cwd, env, stdin, elevated, timeoutSec, name: "run_command" };
  const { jobId } = await startJob(client, machine, request);
  const answer = (facts: Partial<CommandResult> & { status: string }): CommandResult => ({
    machineId: machine,
    command,
    jobId,
    durationMs: Math.round(performance.now() - startedAt),
    exitCode: null,
    signal: null,
    stdout: "",
    stderr: "",
    truncated: false,
    stdoutOmittedBytes: 0,
    stderrOmittedBytes: 0,
    ...facts,
  });
  const read = (offsetBytes: number | undefined, maxBytes: number): Promise<Page> =>
    readInView((query) => client.call("GET /v1/jobs/:job/logs", { job: jobId, ...query }, { machine, signal }), {
      offsetBytes,
      maxBytes,
      view,
    });

  try {
    const waitSec = Math.max(0, Math.floor(MAX_WAIT_SEC - (performance.now() - startedAt) / 1000));
    const state = await client.call("GET /v1/jobs/:job", { job: jobId, waitSec }, { machine, signal });
    const whole = await read(0, maxOutputBytes);
    const half = Math.floor(maxOutputBytes / 2);
    const [head, tail] = whole.hasMore ? [await read(0, half), await read(undefined, half)] : [whole];
    const stdoutOmittedBytes = tail ? Math.max(0, tail.offsetBytes - head.nextOffsetBytes) : 0;
    return answer({
      status: state.timedOut ? "timed_out" : state.status,
      exitCode: state.exitCode,
      signal: state.signal,
      stdout: tail ? joinEnds(head.content, stdoutOmittedBytes, tail.content) : head.content,
      truncated: tail !== undefined,
      outputId: tail && jobId,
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
