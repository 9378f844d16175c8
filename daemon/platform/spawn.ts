import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import type { Readable, Writable } from "node:stream";
import { MeshError, messageOf } from "../api/errors.js";
import type { Env } from "./login-env.js";
import type { PipeMaker } from "./pipes.js";
import type { Invocation } from "./shell.js";

/** A program, with where and how it runs. */
export interface Launch extends Invocation {
  cwd: string;
  env: Env;
  /** It runs as root by sudo, so ending it takes sudo too. */
  isSudo?: boolean;
}

export interface Ending {
  /** 128+n for signal n, as a shell would say. */
  exitCode: number | null;
  signal: NodeJS.Signals | null;
}

export interface Launched {
  pid: number;
  isSudo: boolean | undefined;
  stdin: Writable;
  stdout: Readable;
  /** Carries nothing, or is absent, when merged into stdout. On Windows the caller has to merge. */
  stderr: Readable | undefined;
  ended: Promise<Ending>;
}

/** The process leads a session of its own, so that all it starts can be ended with it. */
export async function spawnCommand(launch: Launch, mergeOutput: boolean, pipeMaker: PipeMaker): Promise<Launched> {
  const isWindows = process.platform === "win32";
  const pipes = await pipeMaker.take();
  const needsShellToMerge = mergeOutput && !pipes && !isWindows;
  const { program, args } = needsShellToMerge
    ? { program: "/bin/sh", args: ["-c", 'exec "$@" 2>&1', "sh", launch.program, ...launch.args] }
    : launch;
  const stdio = pipes ? [pipes[0].read, pipes[1].write, pipes[mergeOutput ? 1 : 2].write] : "pipe";
  const ours = pipes && {
    stdin: new Socket({ fd: pipes[0].write, readable: false }),
    stdout: new Socket({ fd: pipes[1].read, writable: false }),
    stderr: mergeOutput ? void closeSync(pipes[2].read) : new Socket({ fd: pipes[2].read, writable: false }),
  };
  try {
    const child = spawn(program, args, {
      cwd: launch.cwd,
      env: launch.env,
      stdio,
      detached: !isWindows,
      windowsHide: true,
    });
    if (child.pid === undefined) throw (await once(child, "spawn"))[0];
    const { stdin, stdout, stderr } = ours ?? (child as Pick<Launched, "stdin" | "stdout" | "stderr">);
    return { pid: child.pid, isSudo: launch.isSudo, stdin, stdout, stderr, ended: endingOf(child) };
  } catch (error) {
    for (const end of Object.values(ours ?? {})) end?.destroy();
    throw new MeshError("spawn_failed", `Could not start ${program}: ${messageOf(error)}.`);
  } finally {
    for (const fd of pipes ? [pipes[0].read, pipes[1].write, pipes[2].write] : []) closeSync(fd);
  }
}

export function endingOf(child: ChildProcess): Promise<Ending> {
  return new Promise((resolve) =>
    child.once("exit", (code, signal) =>
      resolve({ exitCode: signal ? 128 + constants.signals[signal] : code, signal }),
    ),
  );
}
