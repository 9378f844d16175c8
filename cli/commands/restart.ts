import type { Command } from "commander";
import { DaemonClient } from "../../daemon/client/client.js";
import { isSelector, selectMachines, type MachineResult } from "../../daemon/client/many.js";
import { defineReport } from "../arguments.js";
import { report, say } from "../output.js";
import { restartLocal, restartMachines } from "../restart.js";

export function register(program: Command): void {
  const client = new DaemonClient();

  defineReport(
    program,
    "restart [machines]",
    "restart the daemon, here or on other machines, and wait for it",
    "mesh restart atlas",
  ).action(async (typed: string = "local") => {
    // This machine's daemon may be hung or stopped, so it is not asked what `local` is.
    const results =
      typed === "local"
        ? [await restartLocal(client)]
        : await restartMachines(client, await selectMachines(client, typed));
    reportEach(typed, results, () => {
      for (const result of results)
        if (!("error" in result && result.error)) say(`${result.machine} is back, running mesh ${result.version}.`);
    });
  });
}

/** For one machine its result or its error, and for several `{ results }`. */
export function reportEach(typed: string, results: MachineResult<object>[], describe?: () => void): void {
  const [first] = results;
  if (!isSelector(typed) && first?.error) throw first.error;
  report(isSelector(typed) ? { results } : first, () => {
    describe?.();
    for (const { machine, error } of results)
      if (error) say(`mesh: ${machine}: ${error.message}`, error.suggestion || undefined);
  });
  if (results.some(({ error }) => error)) process.exitCode = 1;
}
