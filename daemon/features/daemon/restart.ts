/** Handing a restart or an upgrade to the restarter: a process that outlives the daemon, in cli/installer/. */
import { existsSync } from "node:fs";
import { join, parse } from "node:path";
import { pathToFileURL } from "node:url";
import { pollUntil } from "../../base/async.js";
import { MeshError } from "../../base/errors.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import { environmentOf } from "../../platform/process-info.js";
import { isRunning, type ProcessId } from "../../platform/processes.js";
import { startSupervisor } from "../../platform/supervisor.js";
import { lockHolder } from "../../state/lock.js";
import { thisProgram, type Program } from "../../state/stable-path.js";

export interface Upgrade {
  /** Tells this upgrade's progress from an earlier one's. */
  id: string;
  program: Program;
  /** How long the new daemon has to become healthy and linked. */
  trialMs: number;
  /** How long it must then stay so. */
  steadyMs: number;
}

export interface RestartPlan {
  home: string;
  /** The old daemon's variables, which hold its settings. */
  env: NodeJS.ProcessEnv;
  /** What to start, or in an upgrade what to go back to. */
  program: Program;
  upgrade?: Upgrade;
  /** For the guard: a second process, which completes the work if this restarter dies. */
  guard?: { restarter: ProcessId; isService: boolean };
  /** For the guard while a build is still arriving: the process that receives it, which ends if the daemon does. */
  receiver?: ProcessId;
}

/** Returns once the restarter has taken the work on, or throws its refusal. The daemon is still running then. */
export async function startRestarter(plan: RestartPlan, script = installerScript()): Promise<ProcessId> {
  let restarter!: ProcessId;
  await startSupervisor(pathToFileURL(script), parse(plan.home).root, plan, (started) => (restarter = started));
  return restarter;
}

/** Restarts this machine's daemon as this copy of mesh, even one that is hung or older. False if none was running. */
export async function restartFromOutside(home: string): Promise<boolean> {
  const pid = lockHolder(home);
  if (!pid) return false;
  const restarter = await startRestarter({ home, env: daemonEnvironment(pid), program: thisProgram() });
  await pollUntil(() => !isRunning(restarter), TIMEOUTS.restart);
  if (lockHolder(home) === pid) throw new MeshError("restart_failed", "The daemon was not restarted.");
  return true;
}

export function daemonEnvironment(pid: number): NodeJS.ProcessEnv {
  const variables = Object.entries(environmentOf(pid));
  // Node's channel to the process that started it is not for passing on.
  return variables.length > 0
    ? Object.fromEntries(variables.filter(([name]) => !name.startsWith("NODE_CHANNEL_")))
    : { ...process.env };
}

export function installerScript(): string {
  const { root } = thisProgram();
  const script = join(root, "dist", "cli", "installer.cjs");
  if (existsSync(script)) return script;
  throw new MeshError("restart_failed", `The files of this mesh are gone from ${root}, so it could not start again.`, {
    suggestion: "Install mesh there again, or from another machine run: mesh upgrade MACHINE",
  });
}
