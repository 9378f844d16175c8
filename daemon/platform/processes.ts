/** Telling one process from a later one with the same pid, and ending a process with all that it started. */
import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { errnoOf, orUndefined } from "../base/errors.js";
import { JobObject } from "./windows/job-object.js";
import { creationTime } from "./windows/processes.js";

const PS_DEADLINE_MS = 5000;

let boot: string | undefined;

/** On Linux, text that differs for each boot of each machine. */
export function bootId(): string {
  boot ??= readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim();
  return boot;
}

/** A lack of descriptors or memory, which says nothing about what was being looked at. */
export function isShortage(error: unknown): boolean {
  return ["EMFILE", "ENFILE", "ENOMEM", "EAGAIN"].includes(errnoOf(error) ?? "");
}

/** Text that differs for any other process that ever has this pid. Undefined when the process is gone. */
export function processStamp(pid: number): string | undefined {
  return orUndefined(() => readStamp(pid));
}

function readStamp(pid: number): string | undefined {
  if (process.platform === "linux") {
    const stat = parseProcStat(readFileSync(`/proc/${pid}/stat`, "latin1"));
    return stat.isDead ? undefined : `${bootId()}:${stat.startTicks}`;
  }
  if (process.platform === "win32") return creationTime(pid);
  return runPs("-o", "lstart=", "-p", String(pid)).trim() || undefined;
}

export function runPs(...args: string[]): string {
  // ps prints local time in the local language; both can change between two calls.
  const env = { ...process.env, TZ: "UTC", LC_ALL: "C" };
  return execFileSync("/bin/ps", args, { env, encoding: "utf8", stdio: "pipe", timeout: PS_DEADLINE_MS });
}

export interface ProcStat {
  isDead: boolean;
  parent: number;
  group: number;
  session: number;
  startTicks: string;
}

export function parseProcStat(text: string): ProcStat {
  // The program's name comes first, in brackets, and may itself hold spaces and brackets.
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  const [state, parent, group, session] = fields;
  return {
    isDead: state === "Z" || state === "X",
    parent: Number(parent),
    group: Number(group),
    session: Number(session),
    startTicks: fields[19] ?? "",
  };
}

/** Whether `pid` is alive, belongs to this user, and is the process that had `stamp`. */
export function isOwnProcess(pid: number, stamp?: string): boolean {
  try {
    // There the stamp is proof enough, and an elevated daemon may not be signalled from a plain terminal.
    if (process.platform !== "win32" || stamp === undefined) process.kill(pid, 0);
    if (process.platform === "darwin") return stamp === undefined || hadStampLately(pid, stamp);
    if (process.platform === "linux" && statSync(`/proc/${pid}`).uid !== process.geteuid?.()) return false;
    const current = readStamp(pid);
    return current !== undefined && current === (stamp ?? current);
  } catch (error) {
    // The process exists, so a stamp that cannot be read just now does not mean that it is gone.
    return isShortage(error);
  }
}

/** Signals the group that `pid` leads; signal 0 only checks that it exists. Returns false once nothing is left of it. */
export function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  if (process.platform === "win32") {
    const job = JobObject.of(pid);
    if (!job || job.isEmpty) return false;
    if (signal !== 0) job.kill();
    return true;
  }
  try {
    return process.kill(-pid, signal);
  } catch (error) {
    return errnoOf(error) === "EPERM";
  }
}

/** A process as it is stored, so that another process can find it again. */
export interface ProcessId {
  pid: number;
  stamp: string;
  isSudo?: boolean;
  /** On Windows, the name of the job object that holds all that it starts. */
  jobObject?: string;
}

export function identify(pid: number): ProcessId {
  const job = JobObject.of(pid);
  return { pid, stamp: processStamp(pid) ?? "", ...(job && { jobObject: job.name }) };
}

/** False for a later process that has been given the same pid. */
export function isRunning(id: ProcessId | undefined): boolean {
  return id !== undefined && isOwnProcess(id.pid, id.stamp);
}

/** On macOS a stamp costs a subprocess, so it is checked again only now and then. Pids there come round slowly. */
const checkedAt = new Map<string, number>();
const RECHECK_MS = 10_000;

function hadStampLately(pid: number, stamp: string): boolean {
  const key = `${pid} ${stamp}`;
  if (performance.now() - (checkedAt.get(key) ?? -Infinity) < RECHECK_MS) return true;
  if (checkedAt.size > 1000) checkedAt.clear();
  if (readStamp(pid) !== stamp) return false;
  checkedAt.set(key, performance.now());
  return true;
}
