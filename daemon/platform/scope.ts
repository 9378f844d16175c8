/** systemd-oomd ends a whole cgroup, so under systemd each job and terminal gets a scope of its own. */
import { readFileSync } from "node:fs";
import { pollUntil } from "../base/async.js";
import { orUndefined } from "../base/errors.js";
import { runProgram } from "./run-program.js";

const DEADLINE_MS = 2000;
const START_UNIT = [
  ...["--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"],
  ...["StartTransientUnit", "ssa(sv)a(sa(sv))"],
];

/** Call before the process has children. If systemd will not move it, it stays where it is and works all the same. */
export async function moveToOwnScope(pid: number): Promise<void> {
  if (process.platform !== "linux" || !process.env.INVOCATION_ID) return;
  const unit = `mesh-${pid}-${Date.now()}.scope`;
  const start = async (...properties: string[]): Promise<boolean> => {
    const words = [unit, "fail", String(properties.length), ...properties.join(" ").split(" "), "0"];
    return (await runProgram("busctl", [...START_UNIT, ...words], DEADLINE_MS).catch(() => undefined))?.code === 0;
  };
  const basics = [`PIDs au 1 ${pid}`, "CollectMode s inactive-or-failed"];
  // The supervisor must outlive a job that runs out of memory. Before systemd 253 it does, and the option is refused.
  if (!(await start(...basics, "OOMPolicy s continue")) && !(await start(...basics))) return;
  // systemd answers before it has moved the process.
  const isMoved = (): boolean => orUndefined(() => readFileSync(`/proc/${pid}/cgroup`, "utf8"))?.includes(unit) ?? true;
  await pollUntil(isMoved, DEADLINE_MS);
}
