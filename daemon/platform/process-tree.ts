/** Ending everything that a process started, including what has left its group. */
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { pollUntil } from "../base/async.js";
import { orUndefined } from "../base/errors.js";
import { signalAsRoot } from "./elevation.js";
import { parseProcStat, processStamp, runPs, signalGroup, type ProcessId } from "./processes.js";
import { runProgram } from "./run-program.js";
import { JobObject } from "./windows/job-object.js";
import { systemProgram } from "./windows/system-programs.js";

export interface ProcessRow {
  pid: number;
  parent: number;
  /** On macOS, whose ps does not give sessions, the group. */
  session: number;
  started: string;
}

export interface Tree {
  /** Leads its own session. It counts only while its stamp still matches. */
  leader?: ProcessId;
  /** A `NAME=value` that its processes inherit, which on Linux finds those that have daemonised. */
  mark?: string;
}

const POLL_MS = 40;
const FORCE_WAIT_MS = 3000;
const TASKKILL_DEADLINE_MS = 10_000;

/** Sends `firstSignal`, and SIGKILL after `graceMs`. Returns whether every process was seen to end. */
export async function endTree(tree: Tree, firstSignal: NodeJS.Signals, graceMs: number): Promise<boolean> {
  if (process.platform === "win32") return tree.leader === undefined || endOnWindows(tree.leader);
  const leader = tree.leader && processStamp(tree.leader.pid) === tree.leader.stamp ? tree.leader.pid : undefined;
  const known = new Map<number, string>();
  const start = performance.now();
  for (;;) {
    const seen = new Set(known.keys());
    const members = findMembers(listProcesses(), known, leader, (pid) => hasMark(pid, tree.mark));
    const elapsed = performance.now() - start;
    if (members.length === 0 || elapsed > graceMs + FORCE_WAIT_MS) return members.length === 0;
    // What is started during the grace is left to finish it: that may be the program's own cleaning up.
    const signals: NodeJS.Signals[] =
      elapsed >= graceMs ? ["SIGKILL"] : seen.size === 0 ? [firstSignal, "SIGCONT"] : [];
    for (const signal of signals) {
      if (tree.leader?.isSudo) signalAsRoot(members, signal);
      // It throws for a process that has just ended or is another user's. The next poll shows which.
      else for (const pid of members) orUndefined(() => process.kill(pid, signal));
    }
    await sleep(tree.leader?.isSudo ? 5 * POLL_MS : POLL_MS);
  }
}

/** The same for one process group, which needs no search. */
export async function endGroup(pid: number, graceMs: number, isSudo = false): Promise<void> {
  if (process.platform === "win32") {
    await JobObject.of(pid)?.end(FORCE_WAIT_MS);
    return;
  }
  const send = (signal: NodeJS.Signals): unknown => (isSudo ? signalAsRoot([-pid], signal) : signalGroup(pid, signal));
  send("SIGTERM");
  // A stopped process acts on the signal only once it runs.
  send("SIGCONT");
  for (let waited = 0; waited < graceMs; waited += POLL_MS / 2) {
    await sleep(POLL_MS / 2);
    if (!signalGroup(pid, 0)) return;
  }
  send("SIGKILL");
}

/** Records them in `known` with their start times, so that an orphan is still found and a reused pid is not. */
export function findMembers(
  rows: ProcessRow[],
  known: Map<number, string>,
  session: number | undefined,
  isMarked: (pid: number) => boolean,
): number[] {
  const belongs = ({ pid, session: own, started }: ProcessRow): boolean =>
    own === session || known.get(pid) === started || isMarked(pid);
  const members = new Set(rows.filter((row) => row.pid !== process.pid && belongs(row)));
  for (const member of members) {
    known.set(member.pid, member.started);
    for (const row of rows) if (row.parent === member.pid) members.add(row);
  }
  return [...members].map(({ pid }) => pid);
}

function listProcesses(): ProcessRow[] {
  if (process.platform !== "linux") return parsePs(runPs("-axo", "pid=,ppid=,pgid=,state=,lstart="));
  return readdirSync("/proc").flatMap((name) => {
    const text = /^\d+$/.test(name) && orUndefined(() => readFileSync(`/proc/${name}/stat`, "latin1"));
    const stat = text && parseProcStat(text);
    if (!stat || stat.isDead) return [];
    return { pid: Number(name), parent: stat.parent, session: stat.session, started: stat.startTicks };
  });
}

export function parsePs(output: string): ProcessRow[] {
  const rows = [...output.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z ]\S* +(.*)$/gm)];
  return rows.map(([, pid, parent, group, started = ""]) => {
    return { pid: Number(pid), parent: Number(parent), session: Number(group), started };
  });
}

function hasMark(pid: number, mark: string | undefined): boolean {
  if (mark === undefined) return false;
  const variables = orUndefined(() => readFileSync(`/proc/${pid}/environ`, "latin1")) ?? "";
  return `\0${variables}`.includes(`\0${mark}\0`);
}

async function endOnWindows({ pid, stamp, jobObject }: ProcessId): Promise<boolean> {
  const job = jobObject && JobObject.open(jobObject);
  if (job) return job.end(FORCE_WAIT_MS).finally(() => job.close());
  const isGone = (): boolean => processStamp(pid) !== stamp;
  if (isGone()) return true;
  // Release 0.3.0 made no job objects. The exit code is the only sign that the rest of the tree has ended.
  const args = ["/PID", String(pid), "/T", "/F"];
  const result = await runProgram(systemProgram("taskkill.exe"), args, TASKKILL_DEADLINE_MS).catch(() => undefined);
  if (result?.code !== 0) return false;
  await pollUntil(isGone, FORCE_WAIT_MS);
  return isGone();
}
