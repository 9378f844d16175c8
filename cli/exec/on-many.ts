/** `mesh exec` on several machines. */
import { DaemonClient } from "../../daemon/client/client.js";
import { onEach, selectMachines, type MachineResult, type Selected } from "../../daemon/client/many.js";
import type { ExecOutcome } from "../../daemon/features/exec/frames.js";
import { summarize } from "../many.js";
import { printJson, write } from "../output.js";
import { exitCodeOf, streamCommand, type RemoteCommand } from "../remote-command.js";
import { PrefixedLines } from "./prefixed-lines.js";
import { SharedInput } from "./shared-input.js";

type Outcome = { status: ExecOutcome["status"]; exitCode: number | null; reason?: string };

/** Returns the highest of the exit codes that `mesh exec` would give on each machine alone. */
export async function runOnMany(
  typed: string,
  start: RemoteCommand,
  { json, stdin }: { json?: boolean; stdin: boolean },
): Promise<number> {
  const client = new DaemonClient();
  const machines = await selectMachines(client, typed);
  const results = json ? await runBuffered(client, machines, start) : await runStreamed(machines, start, stdin);
  summarize(results, problemOf);
  return Math.max(...results.map((result) => (result.error ? 255 : exitCodeOf(result))));
}

async function runBuffered(
  client: DaemonClient,
  machines: Selected[],
  start: RemoteCommand,
): Promise<MachineResult<Outcome>[]> {
  const results = await onEach(machines, ({ destination }) =>
    client.call("POST /v1/machines/:machine/exec", { machine: destination, ...start }),
  );
  printJson({ results });
  return results;
}

async function runStreamed(
  machines: Selected[],
  start: RemoteCommand,
  stdin: boolean,
): Promise<MachineResult<Outcome>[]> {
  for (const stream of [process.stdout, process.stderr]) stream.setMaxListeners(0);
  const ids = machines.map(({ id }) => id);
  // Nobody could tell which machine was asking, so the keyboard goes to none.
  const input = stdin && !process.stdin.isTTY ? new SharedInput(process.stdin, ids) : undefined;
  const results = await onEach(machines, async ({ id, name, destination }) => {
    const lines = {
      stdout: new PrefixedLines(name, process.stdout.isTTY),
      stderr: new PrefixedLines(name, process.stderr.isTTY),
    };
    const outcome = await streamCommand(destination, start, {
      name,
      input: input?.take(id),
      transform: (stream, bytes) => lines[stream].add(bytes),
    });
    write(process.stdout, lines.stdout.end());
    write(process.stderr, lines.stderr.end());
    return outcome;
  });
  if (input) process.stdin.destroy();
  return results;
}

function problemOf({ status, exitCode, reason }: Outcome): string | undefined {
  if (status === "unknown") return reason;
  if (status === "timed_out") return "The command timed out, and was ended.";
  return exitCode === 0 ? undefined : `The command exited with ${exitCode}.`;
}
