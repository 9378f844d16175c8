/** Telling one process from a later one with the same pid, and ending a process with all that it started. */
import { execFileSync, spawn } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { errnoOf, orUndefined } from "../base/errors.js";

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
  const [program, args] = stampCommand(process.platform, pid);
  // ps prints local time in the local language; both can change between two calls.
  const env = { ...process.env, TZ: "UTC", LC_ALL: "C" };
  const output = execFileSync(program, args, { env, encoding: "utf8", stdio: "pipe", windowsHide: true });
  return output.trim() || undefined;
}

export function stampCommand(platform: NodeJS.Platform, pid: number): [string, string[]] {
  if (platform !== "win32") return ["/bin/ps", ["-o", "lstart=", "-p", String(pid)]];
  return ["powershell.exe", ["-NoProfile", "-Command", `(Get-Process -Id ${pid}).StartTime.ToFileTimeUtc()`]];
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

/**
 * Whether `pid` is alive and belongs to this user. `stamp` is compared where that is free (Linux) or where being
 * allowed to signal the process proves nothing (root).
 */
export function isOwnProcess(pid: number, stamp?: string): boolean {
  try {
    process.kill(pid, 0);
    const isLinux = process.platform === "linux";
    if (isLinux && statSync(`/proc/${pid}`).uid !== process.geteuid?.()) return false;
    if (!isLinux && process.geteuid?.() !== 0) return true;
    const current = readStamp(pid);
    return current !== undefined && current === (stamp ?? current);
  } catch (error) {
    // The process exists, so a stamp that cannot be read just now does not mean that it is gone.
    return isShortage(error);
  }
}

/** Signals the group that `pid` leads; signal 0 only checks that it exists. Returns false once nothing is left of it. */
export function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    if (process.platform !== "win32") return process.kill(-pid, signal);
    process.kill(pid, 0);
    // Windows has neither groups nor a catchable signal for console programs.
    const options = { stdio: "ignore", windowsHide: true } as const;
    if (signal !== 0) spawn("taskkill", ["/PID", String(pid), "/T", "/F"], options).on("error", () => {});
    return true;
  } catch (error) {
    return errnoOf(error) === "EPERM";
  }
}

/** A process as it is stored, so that another process can find it again. */
export interface ProcessId {
  pid: number;
  stamp: string;
  isSudo?: boolean;
}

export function identify(pid: number): ProcessId {
  return { pid, stamp: processStamp(pid) ?? "" };
}

/** False for a later process that has been given the same pid. */
export function isRunning(id: ProcessId | undefined): boolean {
  return id !== undefined && isOwnProcess(id.pid, id.stamp) && (process.platform === "linux" || isStillSame(id));
}

/** Where a stamp costs a subprocess, it is checked again only now and then. */
const checkedAt = new Map<string, number>();
const RECHECK_MS = 10_000;

function isStillSame({ pid, stamp }: ProcessId): boolean {
  const key = `${pid} ${stamp}`;
  if (performance.now() - (checkedAt.get(key) ?? -Infinity) < RECHECK_MS) return true;
  if (checkedAt.size > 1000) checkedAt.clear();
  if (processStamp(pid) !== stamp) return false;
  checkedAt.set(key, performance.now());
  return true;
}
