import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * Polls until `check` gives something truthy, and returns that. A check that throws is tried again. The pauses grow,
 * so that a long wait costs little.
 */
export async function until(what, check, ms = 60_000) {
  const start = performance.now();
  const waited = () => performance.now() - start;
  let failure;
  for (; waited() < ms; await sleep(Math.min(10 + waited() / 10, 250))) {
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      failure = error;
    }
  }
  throw new Error(`gave up waiting for ${what}`, { cause: failure });
}

/** How long `work` took, and its result. */
export async function timed(work) {
  const start = performance.now();
  const result = await work();
  return [performance.now() - start, result];
}

export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    if (process.platform !== "linux") return true;
    // A process shows as a zombie while its other threads still hold its ports.
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "latin1")) || readdirSync(`/proc/${pid}/task`).length > 1;
  } catch {
    return false;
  }
}

export const untilGone = (pid) => until(`process ${pid} to end`, () => !isAlive(pid));

const outputOf = (program, ...args) => spawnSync(program, args, { encoding: "utf8" }).stdout;

/** A figure in megabytes from /proc, such as VmRSS or its peak VmHWM. macOS has only the first. */
export function memoryOf(pid, field = "VmRSS") {
  if (process.platform === "darwin" && field === "VmRSS") return outputOf("ps", "-o", "rss=", "-p", String(pid)) / 1024;
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "latin1"))[1]) / 1024;
}

export function descriptorsOf(pid) {
  return readdirSync(`/proc/${pid}/fd`).length;
}

/** Live processes whose working folder is, or was, inside `folder`. */
export function processesIn(folder) {
  if (process.platform === "darwin") {
    const rows = [...outputOf("/usr/sbin/lsof", "-d", "cwd", "-F", "pfn").matchAll(/^p(\d+)\nfcwd\nn(.*)/gm)];
    return rows.filter(([, , cwd]) => cwd.startsWith(folder)).map(([, pid]) => pid);
  }
  return readdirSync("/proc").filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readlinkSync(`/proc/${pid}/cwd`).startsWith(folder);
    } catch {
      return false;
    }
  });
}
