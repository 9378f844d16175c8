import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { MeshError } from "../../daemon/base/errors.js";
import { isTransient, RECONNECT_DELAY_MS } from "../../daemon/base/retry.js";
import { formatAgo, formatBytes, formatDuration } from "../../daemon/base/text.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { isSelector, onEach, selectMachines } from "../../daemon/client/many.js";
import { startJob } from "../../daemon/client/start-job.js";
import type { Job, LogPage } from "../../daemon/features/jobs/api.js";
import { collectVariable, commandLine, define, defineReport, parseCount, parseDuration } from "../arguments.js";
import { answered, summarize } from "../many.js";
import { Outage } from "../outage.js";
import { print, printJson, printTable, report, say, write } from "../output.js";
import { localExitCode, TIMED_OUT } from "../remote-command.js";

const WAIT_SEC = 40;
const CANCELLED = 143;
const JOB_ID = /^job-[0-9a-f]{12}$/;

interface StartOptions {
  name?: string;
  cwd?: string;
  env?: Record<string, string>;
  gpu?: number;
  timeout?: number;
  elevated?: boolean;
}

export function register(program: Command): void {
  const client = new DaemonClient();
  const jobs = define(
    program,
    "job",
    "run long work that outlasts the link and the daemon",
    "mesh job start atlas python train.py",
  );

  defineReport(
    jobs,
    "start <machine> <command...>",
    "start a job and print its id",
    "mesh job start --name train --gpu 0 atlas python train.py",
  )
    .option("--name <name>", "a name to use in place of its id")
    .option("--cwd <folder>", "where to run it (default: the home folder)")
    .option("--env <NAME=VALUE>", "set a variable; may be repeated", collectVariable)
    .option("--gpu <index>", "reserve this NVIDIA card", parseCount)
    .option("--timeout <time>", "cancel it after this long", parseDuration)
    .option("--elevated", "run it as root, where that machine allows it")
    .passThroughOptions()
    .action(async (machine: string, words: string[], options: StartOptions, self: Command) => {
      const { name, cwd, env, gpu, timeout, elevated } = options;
      const command = commandLine(words, self);
      const request = { command, name, cwd, env, gpuIndex: gpu, timeoutSec: timeout, elevated };
      report(await startJob(client, machine, request), ({ jobId }) => {
        print(jobId);
        say(`Started. To follow it: mesh job logs -f ${machine} ${jobId}`);
      });
    });

  defineReport(jobs, "ls <machines>", "list a machine's jobs, newest first", "mesh job ls atlas")
    .option("--commands", "show each job's command too")
    .action(async (machine: string, { commands }: { commands?: boolean }) => {
      const listOf = (machine: string) => client.call("GET /v1/jobs", { includeCommand: commands }, { machine });
      if (!isSelector(machine)) return report(await listOf(machine), (list) => printJobs(list.jobs));
      const results = await onEach(await selectMachines(client, machine), ({ destination }) => listOf(destination));
      const all = answered(results).flatMap(({ machine, jobs }) => jobs.map((job) => ({ ...job, machine })));
      report({ results }, () => printJobs(all));
      summarize(results);
    });

  defineReport(jobs, "status <machine> <job>", "show one job", "mesh job status --wait 30s atlas job-5e0c91d2ab34")
    .option("--wait <time>", "wait this long for it to end", parseDuration)
    .action(async (machine: string, job: string, { wait = 0 }: { wait?: number }) => {
      report(await waitForJob(client, machine, await idOf(client, machine, job), wait), (found) => printJobs([found]));
    });

  defineReport(
    jobs,
    "logs <machine> <job>",
    "print the end of a job's output",
    "mesh job logs -f atlas job-5e0c91d2ab34",
  )
    .option("-f, --follow", "go on until the job ends")
    .option("--offset <bytes>", "start here; 0 is the whole log", parseCount)
    .action(async (machine: string, job: string, options: { follow?: boolean; offset?: number; json?: boolean }) =>
      printLog(client, machine, await idOf(client, machine, job), options),
    );

  defineReport(
    jobs,
    "wait <machine> <job>",
    "wait for a job, and exit with its code",
    "mesh job wait atlas job-5e0c91d2ab34",
  ).action(async (machine: string, job: string) => {
    const ended = await waitForJob(client, machine, await idOf(client, machine, job), Infinity);
    report(ended, () => say(ended.exitCode !== 0 && `The job ${describeEnd(ended)}.`));
    process.exitCode = localExitCode(
      ended.exitCode ?? (ended.timedOut ? TIMED_OUT : ended.status === "cancelled" ? CANCELLED : 1),
    );
  });

  defineReport(
    jobs,
    "cancel <machine> <job>",
    "end a job and all that it started",
    "mesh job cancel atlas job-5e0c91d2ab34",
  ).action(async (machine: string, typed: string) => {
    const job = await idOf(client, machine, typed);
    const result = await client.call("POST /v1/jobs/:job/cancel", { job }, { machine });
    report(result, () =>
      say(
        result.confirmed ? `The job ${describeEnd(result)}.` : "It was signalled, but not all of it was seen to end.",
      ),
    );
    if (!result.confirmed) process.exitCode = 1;
  });
}

/** A name means the job of that name that is running, or else the newest. */
async function idOf(client: DaemonClient, machine: string, typed: string): Promise<string> {
  if (JOB_ID.test(typed)) return typed;
  const { jobs } = await client.call("GET /v1/jobs", {}, { machine });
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
    suggestion: `See them with: mesh job ls ${machine}`,
  });
}

/** Retries through a lost link, once a request has succeeded. */
function retrying(machine: string): <T>(request: () => Promise<T>) => Promise<T> {
  let hasWorked = false;
  return async (request) => {
    const outage = new Outage(machine, (cause) => say(`mesh: ${cause}; the job goes on. Still trying.`));
    for (; ; await sleep(RECONNECT_DELAY_MS)) {
      try {
        const reply = await request();
        hasWorked = true;
        return reply;
      } catch (error) {
        if (!hasWorked || !isTransient(error)) throw error;
        outage.note(error);
      }
    }
  };
}

async function waitForJob(client: DaemonClient, machine: string, job: string, seconds: number): Promise<Job> {
  const ask = retrying(machine);
  const deadline = performance.now() + seconds * 1000;
  for (let waitSec = 0; ;) {
    const found = await ask(() => client.call("GET /v1/jobs/:job", { job, waitSec }, { machine }));
    waitSec = Math.min(WAIT_SEC, Math.round(deadline - performance.now()) / 1000);
    if (found.status !== "running" || waitSec <= 0) return found;
  }
}

async function printLog(
  client: DaemonClient,
  machine: string,
  job: string,
  options: { follow?: boolean; offset?: number; json?: boolean },
): Promise<void> {
  const { follow, json } = options;
  const ask = retrying(machine);
  const encoding = json ? ("utf8" as const) : ("base64" as const);
  let offsetBytes = options.offset;
  for (let waitSec = 0; ; waitSec = follow ? WAIT_SEC : 0) {
    const maxBytes = offsetBytes === undefined || json ? undefined : 512 * 1024;
    const query = { offsetBytes, waitSec, encoding, maxBytes };
    const page: LogPage = await ask(() => client.call("GET /v1/jobs/:job/logs", { job, ...query }, { machine }));
    if (json) printJson(page, follow ? 0 : 2);
    else {
      say(
        offsetBytes === undefined &&
          page.offsetBytes > 0 &&
          `mesh: The log has ${formatBytes(page.logBytes)}; --offset 0 prints all of it.`,
      );
      say(page.skippedBytes > 0 && `mesh: The log is truncated here: ${formatBytes(page.skippedBytes)} were dropped.`);
      if (!write(process.stdout, Buffer.from(page.content, "base64"))) await once(process.stdout, "drain");
    }
    const hasMore = page.hasMore && (!json || follow);
    if (!hasMore && !(follow && page.status === "running"))
      return say(follow && !json && page.exitCode !== 0 && `mesh: The job ${describeEnd(page)}.`);
    offsetBytes = page.nextOffsetBytes;
  }
}

function describeEnd(job: Pick<Job, "status" | "exitCode"> & { timedOut?: boolean }): string {
  const { status, exitCode, timedOut } = job;
  if (status === "exited") return `exited with ${exitCode}`;
  if (status === "cancelled") return timedOut ? "timed out" : "was cancelled";
  return "vanished with no exit code, so its outcome is unknown";
}

function printJobs(jobs: (Job & { machine?: string })[]): void {
  const hasCommands = jobs.some(({ command }) => command !== undefined);
  printTable(
    [
      ...(jobs.some(({ machine }) => machine) ? ["MACHINE"] : []),
      "ID",
      "NAME",
      "STATUS",
      "STARTED",
      "ENDED",
      "RAN FOR",
      "GPU",
      "LOG",
      ...(hasCommands ? ["COMMAND"] : []),
    ],
    jobs.map((job) => [
      ...(job.machine ? [job.machine] : []),
      job.jobId,
      job.damaged ? "(its job.json is damaged)" : (job.name ?? "-"),
      job.timedOut ? "timed out" : job.exitCode === null ? job.status : `${job.status} ${job.exitCode}`,
      formatAgo(job.startedAt),
      job.endedAt ? `${formatAgo(job.endedAt)}${job.endedAtEstimated ? " (estimated)" : ""}` : "-",
      formatDuration((job.endedAt ? Date.parse(job.endedAt) : Date.now()) - Date.parse(job.startedAt)),
      String(job.gpuIndex ?? "-"),
      `${formatBytes(job.logBytes)}${job.truncated ? " (truncated)" : ""}`,
      job.command ?? "",
    ]),
  );
}
