/** The one entry point for what the CLI must do with no daemon running. It loads the daemon only to run it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { join, parse } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore, within } from "./base/async.js";
import { MeshError, messageOf, type ErrorDetail } from "./base/errors.js";
import { DaemonClient } from "./client/client.js";
import type { Check } from "./features/doctor/api.js";
import { exitProcess } from "./platform/exit.js";
import { isCommandOf } from "./platform/process-info.js";
import { checkPlatform, explainLoadFailure } from "./platform/support.js";
import { outsideJobObject } from "./platform/windows/job-object.js";
import { locateDaemon } from "./state/daemon-address.js";
import { lockHolder } from "./state/lock.js";
import { thisProgram, type Program } from "./state/stable-path.js";
import { POOL_ENV, startPool, tuneMemory } from "./tuning.js";

export { refuseDebugger } from "./platform/debugger.js";
export { findNodeScript, OLDEST_NODE } from "./platform/node.js";
export { withoutNamespace } from "./platform/windows-path.js";
export * from "./platform/windows/system-programs.js";
export * from "./state/stable-path.js";

export type StartReport = { isReady: true } | { isReady: false; error: ErrorDetail };

/** How to start a daemon, where that differs from this process. */
export interface StartOptions {
  /** For a first start. */
  name?: string;
  program?: Program;
  env?: NodeJS.ProcessEnv;
  /** With this, a daemon that is not ready in time is killed. */
  deadlineMs?: number;
}

const START_DEADLINE_MS = 30_000;
const STOP_DEADLINE_MS = 8000;
const POLL_MS = 15;

/** Runs the daemon in this process, and exits the process when it stops. */
export async function runDaemon(home: string, name: string | undefined, onReady: () => Promise<void>): Promise<never> {
  checkPlatform(process.platform, process.arch);
  // On Windows the pool sees only the environment that the process began with.
  if (process.platform === "win32" && process.env.UV_THREADPOOL_SIZE !== POOL_ENV.UV_THREADPOOL_SIZE)
    return respawnWithPoolSize();
  await startPool();
  tuneMemory();
  const { startDaemon } = loadDaemon();
  const daemon = await startDaemon({ home, name });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, daemon.stop);
  // This daemon may be the only way into its machine, so one failed request must not end it.
  process.on("uncaughtException", (error) => daemon.log.error({ stack: error.stack }, "unexpected failure"));
  await onReady().catch(async (error: unknown) => {
    daemon.stop();
    await daemon.stopped;
    throw MeshError.from(error);
  });
  await daemon.stopped;
  return exitProcess(0);
}

function loadDaemon(): typeof import("./daemon.js") {
  try {
    return createRequire(import.meta.url)("./daemon.cjs") as typeof import("./daemon.js");
  } catch (error) {
    throw explainLoadFailure(error);
  }
}

/** Runs this same command with the pool's size set. Windows ends the child if this process is killed. */
async function respawnWithPoolSize(): Promise<never> {
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    env: { ...process.env, ...POOL_ENV },
    stdio: "inherit",
  });
  // The child shares the console, and gets Ctrl-C itself.
  process.on("SIGINT", ignore);
  const [code] = (await once(child, "exit")) as [number | null];
  process.exit(code ?? 1);
}

/** Returns when the daemon is ready: true if this call started it. */
export async function ensureDaemon(home: string, options: StartOptions = {}): Promise<boolean> {
  const { deadlineMs = START_DEADLINE_MS } = options;
  for (const deadline = performance.now() + deadlineMs; performance.now() < deadline; await sleep(POLL_MS)) {
    if (isReady(home)) return false;
    // A holder of the lock is another daemon that is starting or stopping.
    if (lockHolder(home)) continue;
    const report = await within(
      deadlineMs,
      outsideJobObject(() => spawnDaemon(home, options)),
    );
    if (report?.isReady) return true;
    if (report && report.error.code !== "already_running") throw MeshError.fromDetail(report.error);
  }
  throw new MeshError("start_failed", `The daemon was not ready within ${deadlineMs / 1000} s.`, {
    suggestion: "Stop it with mesh down, then run it in the foreground to see why: mesh daemon",
  });
}

/** Returns when the daemon has gone: false if none was running. */
export async function stopDaemon(home: string): Promise<boolean> {
  const pid = lockHolder(home);
  if (!pid) return false;
  const signal = (name: NodeJS.Signals): void => {
    if (lockHolder(home) === pid) process.kill(pid, name);
  };
  // The API comes first because Windows has no signal that a process can act on.
  await new DaemonClient(home)
    .call("POST /v1/daemon/stop", {}, { signal: AbortSignal.timeout(2000) })
    .catch(() => signal("SIGTERM"));
  for (const deadline = performance.now() + STOP_DEADLINE_MS; lockHolder(home) === pid; await sleep(POLL_MS)) {
    if (performance.now() > deadline) signal("SIGKILL");
  }
  return true;
}

/** Whether this process runs under the daemon's `exec` or ssh, so that stopping the daemon would end it. */
export function endsWithDaemon(home: string): boolean {
  const pid = lockHolder(home);
  return pid !== undefined && isCommandOf(pid);
}

export async function checkStateOffline(home: string): Promise<Check> {
  return (await import("./features/doctor/state-folder.js")).checkStateFolder(home);
}

function isReady(home: string): boolean {
  try {
    return Boolean(locateDaemon(home));
  } catch (error) {
    if (MeshError.from(error).is("daemon_not_running")) return false;
    throw error;
  }
}

function spawnDaemon(home: string, options: StartOptions): Promise<StartReport> {
  const { name, program = thisProgram(), env = process.env, deadlineMs } = options;
  const main = join(program.root, "dist", "daemon", "main.cjs");
  const child = spawn(program.node, [main, ...(name === undefined ? [] : [name])], {
    env: { ...env, ...POOL_ENV, MESH_HOME: home },
    // So that it keeps no folder busy.
    cwd: parse(home).root,
    detached: true,
    windowsHide: true,
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
  const timer = deadlineMs === undefined ? undefined : setTimeout(() => child.kill("SIGKILL"), deadlineMs + POLL_MS);
  return new Promise<StartReport>((resolve, reject) => {
    const fail = (why: string): void => reject(new MeshError("start_failed", `The daemon could not start: ${why}.`));
    child.once("message", (report) => resolve(report as StartReport));
    child.once("error", (error) => fail(messageOf(error)));
    child.once("close", (code, signal) => fail(`it ended with ${signal ?? `code ${code}`}`));
  }).finally(() => {
    clearTimeout(timer);
    if (child.connected) child.disconnect();
    child.unref();
  });
}
