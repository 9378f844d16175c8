import { accessSync, constants, statSync } from "node:fs";
import { resolve } from "node:path";
import { errnoOf, MeshError } from "../api/errors.js";
import { within } from "../async.js";
import { elevate } from "../platform/elevation.js";
import { LoginEnvironment, type Env } from "../platform/login-env.js";
import { PipeMaker } from "../platform/pipes.js";
import { Reaper } from "../platform/reaper.js";
import { shellInvocation } from "../platform/shell.js";
import { spawnCommand, type Launch, type Launched } from "../platform/spawn.js";
import { Standby } from "../platform/standby.js";
import type { Log } from "../state/log.js";
import type { Caller } from "./caller.js";

const SHORT_COMMAND_MS = 100;
/** By then a short command's answer has left, which the fork would have held up. */
const QUIET_MS = 6;
const LOOP_GAP_MS = 15;

export interface LaunchRequest {
  /** Absent for an interactive shell. */
  command?: string;
  shell?: string;
  cwd?: string;
  env?: Env;
  elevated?: boolean;
}

/** Starts programs as the user would have: their shell, their login environment, their home folder. */
export class Launcher {
  readonly login: LoginEnvironment;
  readonly reaper = new Reaper();
  readonly #pipes = new PipeMaker();
  readonly #standby = new Standby(this.#pipes);
  #refill: NodeJS.Timeout | undefined;
  #lastEndedAt = -Infinity;

  constructor(log: Log) {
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
    throw new MeshError("cwd_not_found", `The working folder (cwd) ${folder} ${problem} on the target.`);
  }

  async spawn(launch: Launch, mergeOutput: boolean): Promise<Launched> {
    clearTimeout(this.#refill);
    const launched = this.#standby.take(launch, mergeOutput) ?? (await spawnCommand(launch, mergeOutput, this.#pipes));
    // A loop leaves no quiet moment, so its next process is forked while this one runs.
    if (performance.now() - this.#lastEndedAt < LOOP_GAP_MS) this.#refillAfter(0);
    void within(SHORT_COMMAND_MS, launched.ended).then(() => {
      this.#lastEndedAt = performance.now();
      this.#refillAfter(QUIET_MS);
    });
    return launched;
  }

  #refillAfter(ms: number): void {
    clearTimeout(this.#refill);
    const refill = (): void => void this.login.get().then((env) => this.#standby.fill(env));
    if (ms === 0) setImmediate(refill);
    else this.#refill = setTimeout(refill, ms);
  }
}
