import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { errnoOf, MeshError, messageOf } from "../base/errors.js";
import { onDisk } from "./disk.js";
import { findProgram } from "./find-program.js";
import type { Ending, Launch, Launched } from "./launch.js";
import { Libc, loadLibc } from "./libc.js";
import { PosixSpawner } from "./posix-spawn.js";
import { signalGroup } from "./processes.js";
import { withOneSpelling } from "./windows/environment.js";
import { JobObject } from "./windows/job-object.js";

let posix: PosixSpawner | undefined;

/** The process leads a session of its own, so that all it starts can be ended with it. */
export async function spawnCommand(launch: Launch, mergeOutput: boolean): Promise<Launched> {
  const library = process.platform === "linux" && loadLibc();
  try {
    if (process.platform === "win32") return await spawnOnWindows(launch);
    // The system's own search of the PATH would block this thread.
    const { program, env } = launch;
    const path = program.includes("/") ? program : (await findProgram(program, env))?.program;
    if (path === undefined) throw new Error("ENOENT");
    if (!(library instanceof Libc)) return await spawnByNode({ ...launch, program: path }, mergeOutput);
    posix ??= new PosixSpawner(library);
    const spawner = posix;
    return await onDisk(path, () => spawner.spawn(path, launch, mergeOutput), { discard: endLateStart });
  } catch (error) {
    if (error instanceof MeshError) throw error;
    throw new MeshError("spawn_failed", `Could not start ${launch.program}: ${errnoOf(error) ?? messageOf(error)}.`);
  }
}

/** Its caller has been told that it did not start. */
function endLateStart({ pid, stdin, stdout, stderr }: Launched): void {
  signalGroup(pid, "SIGKILL");
  for (const stream of [stdin, stdout, stderr]) stream?.destroy();
}

function spawnOnWindows(launch: Launch): Promise<Launched> {
  const job = new JobObject();
  const env = withOneSpelling({ ...launch.env, ...job.variables });
  const child = spawn(launch.program, launch.args, { cwd: launch.cwd, env, windowsHide: true });
  if (child.pid !== undefined) job.adopt(child.pid);
  return launched(child, launch);
}

function spawnByNode(launch: Launch, mergeOutput: boolean): Promise<Launched> {
  const { program, args } = mergeOutput
    ? { program: "/bin/sh", args: ["-c", 'exec "$@" 2>&1', "sh", launch.program, ...launch.args] }
    : launch;
  return launched(spawn(program, args, { cwd: launch.cwd, env: launch.env, detached: true }), launch);
}

async function launched(child: ChildProcessWithoutNullStreams, launch: Launch): Promise<Launched> {
  if (child.pid === undefined) throw (await once(child, "spawn"))[0];
  const ended = new Promise<Ending>((resolve) =>
    child.once("exit", (code, signal) =>
      resolve({ exitCode: signal ? 128 + constants.signals[signal] : code, signal }),
    ),
  );
  const { pid, stdin, stdout, stderr } = child;
  return { pid, isSudo: launch.isSudo, stdin, stdout, stderr, ended };
}
