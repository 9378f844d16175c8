import type { Command } from "commander";
import { RECONNECT_SEC } from "../../daemon/base/limits.js";
import { isSelector } from "../../daemon/base/selector.js";
import { DaemonClient, locateDaemon, meshHome } from "../../daemon/client/client.js";
import { announceWaits } from "../../daemon/client/watch-link.js";
import { collectVariable, commandLine, define, parseTimeout, predictOption, reconnectOption } from "../arguments.js";
import { printJson } from "../output.js";
import { exitCodeOf, runStreamed, type RemoteCommand } from "../remote-command.js";
import type { Predict } from "../terminal/prediction/local-echo.js";

interface Options {
  cwd?: string;
  env?: Record<string, string>;
  timeout?: number;
  reconnect?: number;
  elevated?: boolean;
  stdin: boolean;
  tty?: boolean;
  predict: Predict;
  json?: boolean;
}

export function register(program: Command): void {
  define(
    program,
    "exec <machine> <command...>",
    "run a command on a machine as ssh would, or on several: a,b or @TAG or @all",
    "tar c src | mesh exec atlas 'tar x -C /srv'",
  )
    .option("--cwd <folder>", "where to run it (default: the home folder)")
    .option("--env <NAME=VALUE>", "set a variable; may be repeated", collectVariable)
    .option("--timeout <time>", "end it after this long, and exit 124", parseTimeout)
    .addOption(reconnectOption())
    .option("--elevated", "run it as root, where that machine allows it")
    .option("-t, --tty", "run it in a terminal; the wait for a lost link then has no default limit")
    .addOption(predictOption())
    .option("-n, --no-stdin", "give it no input")
    .option("--json", "wait, then print the API's reply; gives it no input")
    .passThroughOptions()
    .action(async (machine: string, words: string[], options: Options, self: Command) => {
      const { cwd, env, timeout: timeoutSec, elevated } = options;
      const reconnectSec = options.reconnect ?? (options.json ? bufferedReconnectSec() : undefined);
      const start = { command: commandLine(words, self), cwd, env, timeoutSec, elevated, reconnectSec };
      if (isSelector(machine)) {
        if (options.tty) self.error("error: a terminal is on one machine, so -t cannot go with several");
        const { runOnMany } = await import("../exec/on-many.js");
        process.exitCode = await runOnMany(machine, start, options);
      } else if (options.tty) {
        const { runInTerminal } = await import("../terminal/session.js");
        const request = { command: start.command, cwd, env, elevated };
        process.exitCode = await runInTerminal(machine, request, {
          predict: options.predict,
          timeoutSec,
          reconnectSec: options.reconnect,
        });
      } else if (options.json) process.exitCode = await runBuffered(machine, start);
      else process.exitCode = await runStreamed(machine, start, options.stdin);
    });
}

/** The buffered route waits only when it is asked to, and a daemon that still runs 0.3.0 would refuse the request. */
function bufferedReconnectSec(): number | undefined {
  return locateDaemon(meshHome()).version === undefined ? undefined : RECONNECT_SEC.work;
}

async function runBuffered(machine: string, body: RemoteCommand): Promise<number> {
  const client = new DaemonClient();
  announceWaits(client, machine, body.reconnectSec);
  const result = await client.call("POST /v1/machines/:machine/exec", { machine, ...body });
  printJson(result);
  return exitCodeOf(result);
}
