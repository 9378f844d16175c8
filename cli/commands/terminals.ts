import type { Command } from "commander";
import { formatAgo } from "../../daemon/base/text.js";
import { DaemonClient, type OutputAt } from "../../daemon/client/client.js";
import { selectMachines } from "../../daemon/client/many.js";
import { machineOfTerminal } from "../../daemon/features/terminals/frames.js";
import { define, defineReport, predictOption } from "../arguments.js";
import { printTable, report, say } from "../output.js";
import { openByName } from "../terminal/by-name.js";
import { findTerminal } from "../terminal/names.js";
import type { Predict } from "../terminal/prediction/local-echo.js";
import { attachTo, openAndAttach } from "../terminal/session.js";
import { printTranscript } from "../terminal/transcript.js";

const WHICH = "its name, MACHINE:NAME, or the start of its id";

interface ShellOptions {
  session?: string;
  cwd?: string;
  shell?: string;
  title?: string;
  predict: Predict;
}

export function register(program: Command): void {
  const client = new DaemonClient();

  define(program, "shell <machine>", "open a shell that survives a lost link (Enter ~ . detaches)", "mesh shell atlas")
    .option("-s, --session <name>", "attach to the terminal of this name, or open it")
    .option("--cwd <folder>", "where to start (default: the home folder)")
    .option("--shell <program>", "in place of the user's own shell")
    .option("--title <title>", "what mesh terminal ls calls it")
    .addOption(predictOption())
    .action(async (machine: string, { session, predict, ...options }: ShellOptions) => {
      process.exitCode = await (session === undefined
        ? openAndAttach(machine, options, { predict })
        : openByName(machine, session, options, predict));
    });

  const terminal = define(program, "terminal", "list, rejoin or close terminals", "mesh terminal ls");

  const summary = "list the terminals on every machine, or on those given";
  defineReport(terminal, "ls [machines]", summary, "mesh terminal ls").action(async (machines?: string) => {
    report(await terminalsOn(client, machines), ({ sessions, unreachable }) => {
      printTable(
        ["ID", "MACHINE", "NAME", "STATUS", "OPENED", "BY", "TITLE"],
        sessions.map(({ id, machine, name, status, exitCode, createdAt, openedBy, kind, title }) => [
          id,
          machine,
          name ?? "-",
          exitCode === null ? status : `${status} ${exitCode}`,
          formatAgo(createdAt),
          kind === "agent" ? `an agent on ${openedBy}` : openedBy,
          title,
        ]),
      );
      say(unreachable.length > 0 && `Could not ask: ${unreachable.join(", ")}.`);
    });
  });

  define(terminal, "attach", "redraw a terminal here and type into it", "mesh terminal attach atlas:dev")
    .argument("<id>", WHICH)
    .addOption(predictOption())
    .action(async (typed: string, { predict }: { predict: Predict }) => {
      process.exitCode = await attachTo(await findTerminal(client, typed), predict);
    });

  define(
    terminal,
    "log <id>",
    "print what an agent's or a guest's terminal showed, even after it has closed",
    "mesh terminal log 3f9c2a7d41be-5e0c91d2ab",
  )
    .option("--raw", "as the program wrote it, with escape codes")
    .action(async (typed: string, { raw = false }: { raw?: boolean }) =>
      printTranscript(client, await findTerminal(client, typed), raw),
    );

  defineReport(terminal, "close", "end a terminal and its programs", "mesh terminal close atlas:dev")
    .argument("<id>", WHICH)
    .action(async (typed: string) => {
      const id = await findTerminal(client, typed);
      const machine = machineOfTerminal(id);
      report(await client.call("DELETE /v1/terminals/:terminal", { terminal: id }, { machine }), () => say("Closed."));
    });
}

async function terminalsOn(client: DaemonClient, machines?: string): Promise<OutputAt<"GET /v1/sessions">> {
  const chosen = machines === undefined ? undefined : await selectMachines(client, machines);
  const all = await client.call("GET /v1/sessions", { all: true });
  if (!chosen) return all;
  return {
    sessions: all.sessions.filter(({ machineId }) => chosen.some(({ id }) => id === machineId)),
    unreachable: all.unreachable.filter((machine) => chosen.some(({ name }) => name === machine)),
  };
}
