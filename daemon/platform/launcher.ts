import { access, constants } from "node:fs/promises";
import { isAbsolute, resolve } from "node:path";
import { errnoOf, MeshError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { onDisk, type DiskUser } from "./disk.js";
import { elevate } from "./elevation.js";
import { adviceFor } from "./file-errors.js";
import { findProgram } from "./find-program.js";
import type { Env, Launch } from "./launch.js";
import { LoginEnvironment } from "./login-env.js";
import { followPath } from "./real-path.js";
import { Reaper } from "./reaper.js";
import { shellInvocation } from "./shell.js";
import { withoutNamespace } from "./windows-path.js";

export interface LaunchRequest {
  /** Absent for an interactive shell. */
  command?: string;
  shell?: string;
  cwd?: string;
  env?: Env;
  elevated?: boolean;
}

/** Makes programs ready to start as the user would have: their shell, their login environment, their home folder. */
export class Launcher {
  readonly login: LoginEnvironment;
  readonly reaper = new Reaper();

  constructor(
    log: Log,
    daemonEnv: NodeJS.ProcessEnv,
    private readonly machineName: () => string,
  ) {
    this.login = new LoginEnvironment(log, daemonEnv);
    void this.login.get();
  }

  /** `~` and relative paths start at the home folder. A `..` stays, since its meaning depends on the links before it. */
  absolutePath(path: string, home = this.login.home): string {
    // Windows itself cancels `..` by text.
    if (process.platform === "win32") return resolve(home, withoutNamespace(path).replace(/^~(?=$|[/\\])/, "."));
    return isAbsolute(path) ? path : `${home.replace(/\/$/, "")}/${path.replace(/^~(\/|$)/, "")}`;
  }

  async prepare(request: LaunchRequest, caller: DiskUser): Promise<Launch> {
    const loginEnv = await this.login.get();
    const isAtHome = request.cwd === undefined && this.login.hasHome;
    const cwd = isAtHome ? resolve(this.login.home) : await this.workingFolder(request.cwd, caller);
    const env = { ...loginEnv, PWD: cwd, ...request.env };
    const shell = request.shell === undefined ? this.login.shell : await namedShell(request.shell, env, cwd, caller);
    const { variables, ...invocation } = shellInvocation(process.platform, shell, request.command);
    const plain: Launch = { ...invocation, cwd, env: { ...env, ...variables } };
    const launch = request.elevated ? await elevate(plain, Object.keys(request.env ?? {})) : plain;
    // The user's files are not for root to run.
    const skipsFiles = launch.isSudo || request.command === undefined;
    const ready = skipsFiles ? launch : await this.login.withStartupFiles(launch, request);
    caller.signal.throwIfAborted();
    return ready;
  }

  async workingFolder(given: string | undefined, caller: DiskUser): Promise<string> {
    const absolute = this.absolutePath(given ?? "~");
    // As a shell's `cd` does, it keeps the names of links where it can.
    const named = absolute.split("/").includes("..") ? undefined : resolve(absolute);
    let problem = "is not a folder";
    let suggestion: string | undefined;
    try {
      const { path, trail, exists } = await followPath(absolute, { caller });
      if (!exists || (trail.at(-1)?.isDirectory() ?? true)) {
        await onDisk(path, () => access(path, constants.X_OK), { caller });
        return named ?? path;
      }
    } catch (error) {
      if (error instanceof MeshError) throw error;
      const isDenied = errnoOf(error) === "EACCES" || errnoOf(error) === "EPERM";
      problem = isDenied ? `may not be entered by ${this.login.user}` : "does not exist";
      suggestion = adviceFor(error);
    }
    // As ssh does for an account with no home.
    if (given === undefined) return resolve("/");
    const folder = named ?? absolute;
    throw new MeshError("cwd_not_found", `The working folder (cwd) ${folder} ${problem} on ${this.machineName()}.`, {
      suggestion,
    });
  }
}

/** Windows itself would look in the current folder, and then on the supervisor's PATH instead of the user's. */
async function namedShell(name: string, env: Env, cwd: string, caller: DiskUser): Promise<string> {
  if (process.platform !== "win32") return name;
  const found = await findProgram(/[/\\]/.test(name) ? resolve(cwd, name) : name, env, caller);
  if (found?.args.length === 0) return found.program;
  throw new MeshError("invalid_argument", `There is no program ${name} on that machine.`, {
    suggestion: "Give a shell's name or path, with no arguments, or leave it out for PowerShell.",
  });
}
