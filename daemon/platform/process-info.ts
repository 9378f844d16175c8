/** How another process of this user was started. Windows tells neither its arguments nor its variables. */
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { orUndefined } from "../base/errors.js";
import type { Env } from "./launch.js";
import { parseProcStat } from "./processes.js";
import { isHeldBy } from "./windows/job-object.js";

/** What macOS can be asked for: its ps runs the variables together, so only known names can be told apart. */
const KNOWN_VARIABLE = / (MESH_\w+|NODE_EXTRA_CA_CERTS|HOME|PATH|SHELL|TMPDIR|LANG|TZ)=(.*?)(?= \w+=|$)/g;

/** On macOS, which does not keep the words apart, a new word starts at each option and each absolute path. */
export function argumentsOf(pid: number): string[] {
  if (process.platform === "linux") return readList(pid, "cmdline");
  return ps(pid, "-o", "command=").split(/ (?=[/-]|daemon\b)/);
}

/** The variables that it started with. */
export function environmentOf(pid: number): Env {
  const entries =
    process.platform === "linux"
      ? readList(pid, "environ").map((entry) => /^([^=]*)=?(.*)$/s.exec(entry))
      : [...ps(pid, "-E", "-o", "command=").matchAll(KNOWN_VARIABLE)];
  return Object.fromEntries(entries.map((match) => [match?.[1] ?? "", match?.[2] ?? ""]));
}

/** Whether this process is part of a command that the daemon is running, and would end with it. */
export function isCommandOf(daemon: number): boolean {
  if (process.platform === "win32") return isHeldBy(daemon);
  const isCommand = (): boolean => {
    const leader = placeOf(process.pid).session;
    return placeOf(leader).parent === daemon && !argumentsOf(leader).some((word) => /\/supervisor\.c?js$/.test(word));
  };
  return orUndefined(isCommand) ?? false;
}

/** Whether a container was started to run this daemon, and so stops when it does. */
export function holdsContainer(daemon: number): boolean {
  if (process.platform !== "linux") return false;
  return daemon === 1 || (placeOf(daemon).parent === 1 && /mesh(\.cjs)? daemon\b/.test(argumentsOf(1).join(" ")));
}

/** The systemd service that runs this daemon as its main process, if this process is part of that service too. */
export function sharedUnitOf(daemon: number): string | undefined {
  if (process.platform !== "linux" || !argumentsOf(daemon).includes("daemon")) return undefined;
  const unitOf = (pid: number): string | undefined =>
    /([^/]+\.service)$/m.exec(
      readList(pid, "cgroup")
        .join()
        .replace(/\/user@\d+\.service/g, ""),
    )?.[1];
  const isMain = readList(placeOf(daemon).parent, "comm").join().trim() === "systemd";
  return isMain && unitOf(daemon) === unitOf(process.pid) ? unitOf(daemon) : undefined;
}

/** On macOS, whose ps does not give sessions, the group stands for the session. */
function placeOf(pid: number): { parent: number; session: number } {
  if (process.platform === "linux") return parseProcStat(readFileSync(`/proc/${pid}/stat`, "latin1"));
  const [parent = 0, session = 0] = ps(pid, "-o", "ppid=,pgid=").split(/\s+/).map(Number);
  return { parent, session };
}

function readList(pid: number, name: string): string[] {
  return (orUndefined(() => readFileSync(`/proc/${pid}/${name}`, "utf8")) ?? "").split("\0").filter(Boolean);
}

function ps(pid: number, ...options: string[]): string {
  if (process.platform === "win32") return "";
  const args = ["-ww", ...options, "-p", String(pid)];
  return (orUndefined(() => execFileSync("/bin/ps", args, { encoding: "utf8", stdio: "pipe" })) ?? "").trim();
}
