/** `mesh exec -t` and `mesh job start` with no options, in a bundle that is a fraction of main.ts's and has no parser. */
import { DaemonClient } from "../daemon/client/client.js";
import { reportFailure } from "./output.js";
import { startAndWatch } from "./start-job.js";
import { runInTerminal } from "./terminal/session.js";

export function execInTerminal(machine: string, command: string): Promise<number> {
  return runInTerminal(machine, { command }).catch((error) => reportFailure(error, 255));
}

export function startJob(machine: string, command: string): Promise<number> {
  return startAndWatch(new DaemonClient(), machine, { command }).then(
    () => 0,
    (error) => reportFailure(error, 1),
  );
}
