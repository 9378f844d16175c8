import type { Command } from "commander";
import { DaemonClient } from "../../daemon/api/client.js";
import { MeshError } from "../../daemon/api/errors.js";
import { ExecFrame, feedStdin, followExec, lostContact } from "../../daemon/api/exec-stream.js";
import { messageFrame } from "../../daemon/api/frames.js";
import type { ExecStart } from "../../daemon/api/routes/exec.js";
import { collectVariable, commandLine, define, parseDuration } from "../arguments.js";
import { printJson, say, write } from "../output.js";

/** As timeout(1) has it. */
const TIMED_OUT = 124;

interface Options {
  cwd?: string;
  env?: Record<string, string>;
  timeout?: number;
  elevated?: boolean;
  stdin: boolean;
  json?: boolean;
}

export function register(program: Command): void {
  define(
    program,
    "exec <machine> <command...>",
    "run a command on a machine, as ssh would",
    "tar c src | mesh exec atlas 'tar x -C /srv'",
  )
    .option("--cwd <folder>", "where to run it (default: the home folder)")
    .option("--env <NAME=VALUE>", "set a variable; may be repeated", collectVariable)
    .option("--timeout <time>", "end it after this long, and exit 124", parseDuration)
    .option("--elevated", "run it as root, where that machine allows it")
    .option("-n, --no-stdin", "give it no input")
    .option("--json", "wait, then print the API's reply; gives it no input")
    .passThroughOptions()
    .action(async (machine: string, words: string[], options: Options, self: Command) => {
      const { cwd, env, timeout: timeoutSec, elevated } = options;
      const start = { command: commandLine(words, self), cwd, env, timeoutSec, elevated };
      process.exitCode = await (options.json
        ? runBuffered(machine, start)
        : runStreamed(machine, start, options.stdin));
    });
}

async function runBuffered(machine: string, body: ExecStart): Promise<number> {
  const result = await new DaemonClient().call("POST /v1/machines/:machine/exec", { params: { machine }, body });
  printJson(result);
  return result.exitCode ?? (result.status === "timed_out" ? TIMED_OUT : 255);
}

/** Ctrl-C needs no handler: this process dies, its stream closes, and the target ends the command. */
async function runStreamed(machine: string, start: ExecStart, hasStdin: boolean): Promise<number> {
  const opening = messageFrame(ExecFrame.start, start);
  const stream = await new DaemonClient()
    .stream("GET /v1/exec/stream", { machine }, opening)
    .catch((error: MeshError) => {
      throw error.code === "link_lost" ? new MeshError("link_lost", lostContact(machine)) : error;
    });
  if (hasStdin) feedStdin(stream, process.stdin);
  else stream.write(messageFrame(ExecFrame.stdinEnd));

  const full = new Set<NodeJS.WriteStream>();
  const outcome = await followExec(stream, machine, {
    output(name, bytes) {
      const target = process[name];
      if (write(target, bytes) || full.has(target)) return;
      full.add(target);
      stream.pause();
      target.once("drain", () => full.delete(target) && full.size === 0 && stream.resume());
    },
  }).finally(() => {
    stream.destroy();
    if (hasStdin) process.stdin.destroy();
  });

  if (outcome.status === "unknown") {
    throw new MeshError("link_lost", outcome.reason, {
      suggestion: `Check on ${machine} what it did before you run it again.`,
    });
  }
  if (outcome.status === "timed_out") say(`mesh: The command timed out after ${start.timeoutSec} s, and was ended.`);
  const code = outcome.exitCode ?? TIMED_OUT;
  // Windows has codes such as 256, which would wrap round to success here.
  return code > 255 && process.platform !== "win32" ? code % 256 || 1 : code;
}
