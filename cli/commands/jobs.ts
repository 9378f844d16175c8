import type { Command } from "commander";
import { formatAgo, formatBytes, formatDuration } from "../../daemon/base/text.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { isSelector, onEach, selectMachines } from "../../daemon/client/many.js";
import { jobIdOf, logReaderOf } from "../../daemon/client/jobs.js";
import { startJob } from "../../daemon/client/start-job.js";
import type { Job } from "../../daemon/features/jobs/api.js";
import { collectVariable, commandLine, define, defineReport, parseCount, parseDuration } from "../arguments.js";
import { answered, summarize } from "../many.js";
import { describeEnd, printLog, waitForJob, type LogOptions } from "../follow-job.js";
import { printJson, printTable, report, say } from "../output.js";
import { localExitCode, TIMED_OUT } from "../remote-command.js";
import { startAndWatch } from "../start-job.js";

const CANCELLED = 143;

interface StartOptions {
  name?: string;
  cwd?: string;
  env?: Record<string, string>;
  gpu?: number;
  timeout?: number;
  elevated?: boolean;
  json?: boolean;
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
      if (options.json) printJson(await startJob(client, machine, request));
      else await startAndWatch(client, machine, request);
    });

  defineReport(jobs, "ls <machine>", "list the jobs of a machine, of a,b or of @TAG, newest first", "mesh job ls atlas")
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
    .option("--commands", "show its command too")
    .action(async (machine: string, typed: string, { wait = 0, commands }: { wait?: number; commands?: boolean }) => {
      const job = await jobIdOf(client, typed, { machine });
      report(await waitForJob(client, machine, job, wait, commands), (found) => printJobs([found]));
    });

  defineReport(
    jobs,
    "logs <machine> <job>",
    "print the end of a job's output",
    "mesh job logs -f atlas job-5e0c91d2ab34",
  )
    .option("-f, --follow", "go on until the job ends")
    .option("-n, --lines <count>", "start with this many of the last lines", parseCount)
    .option("--offset <bytes>", "start here; 0 is the whole log", parseCount)
    .action(async (machine: string, job: string, options: LogOptions) =>
      printLog(await logReaderOf(client, job, { machine }), machine, options),
    );

  defineReport(
    jobs,
    "wait <machine> <job>",
    "wait for a job, and exit with its code",
    "mesh job wait atlas job-5e0c91d2ab34",
  ).action(async (machine: string, job: string) => {
    const ended = await waitForJob(client, machine, await jobIdOf(client, job, { machine }), Infinity);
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
    const job = await jobIdOf(client, typed, { machine });
    const result = await client.call("POST /v1/jobs/:job/cancel", { job }, { machine });
    report(result, () =>
      say(
        result.confirmed ? `The job ${describeEnd(result)}.` : "It was signalled, but not all of it was seen to end.",
      ),
    );
    if (!result.confirmed) process.exitCode = 1;
  });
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
