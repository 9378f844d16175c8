/**
 * Forking the daemon is a third of the time that a small command takes. So one process is forked ahead, with the login
 * environment and its pipes: a `/bin/sh` that waits to be told which program to become.
 */
import { spawn, type ChildProcessByStdio } from "node:child_process";
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import type { Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { shellQuote } from "../api/text.js";
import { ignore } from "../async.js";
import { findProgram } from "./find-program.js";
import type { Env } from "./login-env.js";
import type { PipeMaker } from "./pipes.js";
import { endingOf, type Launch, type Launched } from "./spawn.js";

/** Far below what the system can refuse to run, which only a plain spawn would report properly. */
const MAX_SCRIPT_CHARS = 16 * 1024;

interface Waiting {
  env: Env;
  shell: ChildProcessByStdio<Writable, null, null>;
  launched: Launched;
}

export class Standby {
  #waiting: Waiting | undefined;
  #isFilling = false;
  /** Whether an environment comes through `/bin/sh` unchanged. Some drop names, or set variables of their own. */
  readonly #isFaithful = new WeakMap<Env, boolean>();

  constructor(private readonly pipes: PipeMaker) {}

  /** Undefined when none is waiting, or when it could not be exactly the process that a plain spawn would make. */
  take(launch: Launch, mergeOutput: boolean): Launched | undefined {
    const waiting = this.#waiting;
    if (!waiting || launch.isSudo || !isSameEnv({ ...waiting.env, PWD: launch.cwd }, launch.env)) return undefined;
    const script = scriptFor(launch, mergeOutput);
    // With no PATH, only a program given by its whole path is found.
    if (script.length >= MAX_SCRIPT_CHARS || !findProgram(launch.program, {})) return undefined;
    this.#waiting = undefined;
    waiting.shell.stdin.end(script);
    return waiting.launched;
  }

  async fill(env: Env): Promise<void> {
    if (this.#isFilling || this.#waiting?.env === env) return;
    this.#isFilling = true;
    try {
      this.#dismiss();
      if (!this.#isFaithful.has(env)) this.#isFaithful.set(env, await this.#tryOut(env));
      if (this.#isFaithful.get(env)) this.#waiting = await this.#start(env);
    } catch {
      // The machine is short of processes or descriptors, which the next command will report if it lasts.
    }
    this.#isFilling = false;
  }

  async #tryOut(env: Env): Promise<boolean> {
    const trial = await this.#start(env);
    if (!trial) return false;
    trial.shell.stdin.end(scriptFor({ program: "/usr/bin/env", args: ["-0"], cwd: "/" }, false));
    const dump = await text(trial.launched.stdout).finally(() => closeEnds(trial.launched));
    // bash as sh leaves these two, and any shell that it becomes sets them anew.
    const seen = dump.split("\0").filter((entry) => !/^(SHLVL=0|_=.*|)$/.test(entry));
    const expected = Object.entries({ ...env, PWD: "/" }).map((pair) => pair.join("="));
    return seen.sort().join("\0") === expected.sort().join("\0");
  }

  async #start(env: Env): Promise<Waiting | undefined> {
    const pipes = await this.pipes.take();
    if (!pipes) return undefined;
    const [input, output, errors] = pipes;
    const ends = {
      stdin: new Socket({ fd: input.write, readable: false }).on("error", ignore),
      stdout: new Socket({ fd: output.read, writable: false }).on("error", ignore),
      stderr: new Socket({ fd: errors.read, writable: false }).on("error", ignore),
    };
    let waiting: Waiting | undefined;
    try {
      const stdio = ["pipe" as const, output.write, errors.write, input.read];
      const shell = spawn("/bin/sh", [], {
        argv0: "mesh-standby",
        env,
        cwd: "/",
        stdio,
        detached: true,
      }) as Waiting["shell"];
      if (shell.on("error", ignore).pid === undefined) return undefined;
      shell.stdin.on("error", ignore);
      shell.once("exit", () => this.#waiting?.shell === shell && this.#dismiss());
      return (waiting = {
        env,
        shell,
        launched: { ...ends, pid: shell.pid as number, isSudo: false, ended: endingOf(shell) },
      });
    } finally {
      for (const fd of [input.read, output.write, errors.write]) closeSync(fd);
      if (!waiting) closeEnds(ends);
    }
  }

  /** It exits at the end of its input, as it does when the daemon dies. */
  #dismiss(): void {
    if (!this.#waiting) return;
    this.#waiting.shell.stdin.destroy();
    closeEnds(this.#waiting.launched);
    this.#waiting = undefined;
  }
}

/** The braces keep a script that was cut short from running. */
function scriptFor({ program, args, cwd }: Omit<Launch, "env">, mergeOutput: boolean): string {
  const words = [program, ...args].map(shellQuote).join(" ");
  return `{ cd ${shellQuote(cwd)} && unset OLDPWD && exec ${words} <&3 3<&- ${mergeOutput ? "2>&1" : ""}; exit 126; }\n`;
}

function isSameEnv(one: Env, other: Env): boolean {
  const names = Object.keys(one);
  return names.length === Object.keys(other).length && names.every((name) => one[name] === other[name]);
}

function closeEnds({ stdin, stdout, stderr }: Pick<Launched, "stdin" | "stdout" | "stderr">): void {
  for (const end of [stdin, stdout, stderr]) end?.destroy();
}
