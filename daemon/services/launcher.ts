import { accessSync, constants, statSync } from "node:fs";
import { resolve } from "node:path";
import { errnoOf, MeshError } from "../api/errors.js";
import { elevate } from "../platform/elevation.js";
import { LoginEnvironment, type Env } from "../platform/login-env.js";
import { Reaper } from "../platform/reaper.js";
import { shellInvocation } from "../platform/shell.js";
import type { Launch } from "../platform/spawn.js";
import type { Log } from "../state/log.js";
import type { Caller } from "./caller.js";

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
    private readonly machineName: () => string,
  ) {
    this.login = new LoginEnvironment(log);
    void this.login.get();
  }

  /** `~` and relative paths start at the home folder. */
  resolvePath(path: string): string {
    const tilde = process.platform === "win32" ? /^~(?=$|[/\\])/ : /^~(?=$|\/)/;
    return resolve(this.login.home, path.replace(tilde, "."));
  }

  async prepare(request: LaunchRequest, caller: Caller): Promise<Launch> {
    if (request.elevated) caller.require("elevated");
    const cwd = this.workingFolder(request.cwd);
    const env = { ...(await this.login.get()), PWD: cwd, ...request.env };
    const plain = {
      ...shellInvocation(process.platform, request.shell ?? this.login.shell, request.command),
      cwd,
      env,
    };
    const launch = request.elevated ? await elevate(plain, Object.keys(request.env ?? {})) : plain;
    caller.signal.throwIfAborted();
    return launch;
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
    throw new MeshError("cwd_not_found", `The working folder (cwd) ${folder} ${problem} on ${this.machineName()}.`);
  }
}
