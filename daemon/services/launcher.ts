import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { accessSync, closeSync, constants, statSync } from "node:fs";
import { Socket } from "node:net";
import { resolve } from "node:path";
import type { Readable, Writable } from "node:stream";
import { errnoOf, MeshError, messageOf } from "../api/errors.js";
import { LoginEnvironment, type Env } from "../platform/login-env.js";
import { PipeMaker } from "../platform/pipes.js";
import { shellInvocation, type Invocation } from "../platform/shell.js";
import type { Log } from "../state/log.js";

/** A program, with where and how it runs. */
export interface Launch extends Invocation {
  cwd: string;
  env: Env;
}

export interface Launched {
  child: ChildProcess;
  pid: number;
  stdin: Writable;
  stdout: Readable;
  /** Absent when merged into stdout. */
  stderr: Readable | undefined;
}

/** Starts programs as the user would have: their shell, their login environment, their home folder. */
export class Launcher {
  readonly login: LoginEnvironment;
  readonly #pipes = new PipeMaker();

  constructor(log: Log) {
    this.login = new LoginEnvironment(log);
    void this.login.get();
  }

  /** `~` and relative paths start at the home folder. */
  resolvePath(path: string): string {
    const tilde = process.platform === "win32" ? /^~(?=$|[/\\])/ : /^~(?=$|\/)/;
    return resolve(this.login.home, path.replace(tilde, "."));
  }

  async prepare(command: string, options: { cwd?: string; env?: Env }): Promise<Launch> {
    const cwd = this.workingFolder(options.cwd);
    const env = { ...(await this.login.get()), PWD: cwd, ...options.env };
    return { ...shellInvocation(process.platform, this.login.shell, command), cwd, env };
  }

  workingFolder(given: string | undefined): string {
    const folder = this.resolvePath(given ?? "~");
    let problem = "is not a folder";
    try {
      if (statSync(folder).isDirectory()) {
        accessSync(folder, constants.X_OK);
        return folder;
      }
    } catch (error) {
      problem = errnoOf(error) === "EACCES" ? `may not be entered by ${this.login.user}` : "does not exist";
    }
    // As ssh does for an account with no home.
    if (given === undefined) return resolve("/");
    throw new MeshError("cwd_not_found", `The working folder (cwd) ${folder} ${problem} on the target.`);
  }

  /** The process leads a group of its own, so that all it starts can be ended with it. */
  async spawn(launch: Launch, mergeOutput: boolean): Promise<Launched> {
    const isWindows = process.platform === "win32";
    const pipes = await this.#pipes.take();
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
      return { child, pid: child.pid, stdin, stdout, stderr };
    } catch (error) {
      for (const end of Object.values(ours ?? {})) end?.destroy();
      throw new MeshError("spawn_failed", `Could not start ${program}: ${messageOf(error)}.`);
    } finally {
      for (const fd of pipes ? [pipes[0].read, pipes[1].write, pipes[2].write] : []) closeSync(fd);
    }
  }
}
