/** Asks a shell for the variables that it has once its start-up is over. */
import { isUtf8 } from "node:buffer";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { ignore } from "../base/async.js";
import { shellQuote } from "../base/text.js";
import type { Env, Launch } from "./launch.js";
import { nodePath } from "./node.js";
import { signalGroup } from "./processes.js";

export const DUMP_DEADLINE_SEC = 10;
const MAX_DUMP_BYTES = 4 * 1024 * 1024;
/** These describe the shell that made the dump; the last would run a file before every command. */
const SHELL_INTERNALS = /^(_|SHLVL|PWD|OLDPWD|BASH_ENV)$/;

export interface Dump {
  env: Env;
  /** Variables that are left out, or for PATH cut down, because they are not UTF-8. */
  notUtf8: string[];
}

/**
 * Undefined when the shell never gets to the command that `launchOf` is given. With `followExec` the command is the
 * shell's input too, so that another shell which takes its place runs it.
 */
export function dumpEnvironment(
  launchOf: (command: string) => Launch & { argv0?: string },
  { followExec }: { followExec: boolean },
): Promise<Dump | undefined> {
  // The marks separate the dump from the profile's own output. Older macOS has no `env -0`.
  const id = randomUUID();
  const script = 'for (const e of Object.entries(process.env)) process.stdout.write(e.join("=") + "\\0")';
  const dump = process.platform === "linux" ? "/usr/bin/env -0" : `${shellQuote(nodePath())} -e ${shellQuote(script)}`;
  // A mark is printed in two parts, so that an echo of the command holds none.
  const printMark = `printf %s%s mark- ${id}`;
  const command = `${printMark}; ${dump}; ${printMark}`;
  const { program, args, ...options } = launchOf(command);
  // Node would give a socket as input, which fish refuses to read commands from.
  const child = spawn(
    followExec ? "/bin/sh" : program,
    followExec ? ["-c", 'cat | "$@"', "sh", program, ...args] : args,
    { ...options, detached: true, stdio: ["pipe", "pipe", "ignore"] },
  );
  return new Promise((resolve, reject) => {
    child.on("error", reject);
    const { pid } = child;
    if (pid === undefined) return;
    const finish = (result?: Dump): void => {
      clearTimeout(deadline);
      child.stdout.destroy();
      resolve(result);
    };
    const deadline = setTimeout(() => {
      signalGroup(pid, "SIGKILL");
      finish();
    }, DUMP_DEADLINE_SEC * 1000);
    // The blank lines are for a profile that asks a question, which must not get the command for an answer.
    child.stdin.on("error", ignore).end(followExec ? `${"\n".repeat(16)}${command}\n` : "");
    let output = "";
    // The second mark ends the wait, since an agent that the profile starts may hold the pipe open for ever.
    child.stdout.setEncoding("latin1").on("data", (text: string) => {
      output = (output + text).slice(-MAX_DUMP_BYTES);
      const [, dumped, after] = output.split(`mark-${id}`);
      if (dumped && after !== undefined) finish(parseDump(dumped));
    });
    child.on("close", () => finish());
  });
}

/** `dump` has one character a byte. */
function parseDump(dump: string): Dump {
  const isText = (bytes: string): boolean => isUtf8(Buffer.from(bytes, "latin1"));
  const decode = (bytes: string): string => Buffer.from(bytes, "latin1").toString();
  const result: Dump = { env: {}, notUtf8: [] };
  for (const entry of dump.split("\0")) {
    const [, name = "_", value = ""] = /^([^=]+)=(.*)$/s.exec(entry) ?? [];
    if (SHELL_INTERNALS.test(name)) continue;
    if (isText(entry)) {
      result.env[decode(name)] = decode(value);
      continue;
    }
    result.notUtf8.push(decode(name));
    if (name === "PATH") result.env.PATH = decode(value.split(":").filter(isText).join(":"));
  }
  return result;
}
