/** The process that runs one job, writes its log and records its end. It runs in the job's folder. */
import { randomBytes } from "node:crypto";
import { existsSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore, within } from "../../../base/async.js";
import { MeshError, messageOf } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Launched } from "../../../platform/launch.js";
import { identify } from "../../../platform/processes.js";
import { endTree } from "../../../platform/process-tree.js";
import { spawnCommand } from "../../../platform/spawn.js";
import { runSupervisor } from "../../../platform/supervisor.js";
import { attempt, readNote } from "../../../state/notes.js";
import { replaceJson } from "../../../state/replace.js";
import { JOB_VARIABLE, JobFile, type JobEnd, type JobRequest, type JobRecord } from "./folder.js";
import { HELD_BYTES, LogWriter } from "../../../state/output-log/segments.js";

const MAX_LOG_BYTES = 256 * 1024 * 1024;
const ALIVE_MS = 10_000;
/** How long the end waits for something in the background that still holds the output. */
const LINGER_MS = 200;
const FULL_DISK_RETRY_MS = 2000;

void runSupervisor<JobRequest>(async (request) => {
  if (!request) {
    // Nothing ran, so a retried start may make this job anew, unless it already has.
    const holder = readNote<JobRecord>(JobFile.record)?.supervisor.pid ?? process.pid;
    if (holder === process.pid) rmSync(process.cwd(), { recursive: true, force: true });
    process.exit(0);
  }
  try {
    // Random, since a file system that compresses would reserve nothing for zeros.
    writeFileSync(JobFile.reserve, randomBytes(2 * HELD_BYTES), { mode: 0o600 });
  } catch (error) {
    const message = `The job was not started, as its log cannot be written: ${messageOf(error)}.`;
    throw new MeshError("persist_failed", message);
  }
  void supervise(request, await spawnCommand(request.launch, true));
});

async function supervise({ jobId, stdin, timeoutSec }: JobRequest, command: Launched): Promise<void> {
  const leader = { ...identify(command.pid), isSudo: command.isSudo };
  attempt(() => replaceJson(JobFile.process, leader, { durable: false }));
  const log = new LogWriter(".", MAX_LOG_BYTES);
  const outputs = [command.stdout, ...(command.stderr ? [command.stderr] : [])];
  const drained = Promise.allSettled(
    outputs.map((output) => finished(output.on("data", (bytes: Buffer) => log.write(bytes)))),
  );
  command.stdin.on("error", ignore).end(stdin);

  const alive = setInterval(() => {
    log.flush();
    attempt(() => utimesSync(JobFile.process, new Date(), new Date()));
  }, ALIVE_MS);
  let timingOut: Promise<boolean> | undefined;
  const timeOut = (): void => {
    timingOut = endTree({ leader, mark: `${JOB_VARIABLE}=${jobId}` }, "SIGTERM", TIMEOUTS.jobCancelGrace);
  };
  const deadline = timeoutSec && setTimeout(timeOut, timeoutSec * 1000);
  // At a shutdown the job gets its own signal, and its end is still worth recording.
  process.on("SIGTERM", ignore).on("SIGINT", ignore);

  const { exitCode, signal } = await command.ended;
  const endedAt = Date.now();
  const isCancelled = timingOut !== undefined || existsSync(JobFile.cancel);
  clearTimeout(deadline);
  await timingOut;
  await within(LINGER_MS, drained);
  const end: JobEnd = {
    status: isCancelled ? "cancelled" : "exited",
    exitCode: isCancelled ? null : exitCode,
    signal,
    timedOut: timingOut !== undefined,
    endedAt,
    logBytes: log.total,
  };
  const record = (): void => {
    rmSync(JobFile.reserve, { force: true });
    log.flush();
    replaceJson(JobFile.end, end);
  };
  while (!attempt(record) && existsSync(JobFile.record)) await sleep(FULL_DISK_RETRY_MS);
  clearInterval(alive);

  // The supervisor stays while background processes hold the output, since a closed pipe would kill them.
  process.off("SIGTERM", ignore);
  await drained;
  process.exit(0);
}
