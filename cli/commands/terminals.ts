import type { Command } from "commander";
import { formatAgo } from "../../daemon/base/text.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { machineOfTerminal } from "../../daemon/features/terminals/frames.js";
import { define, defineReport } from "../arguments.js";
import { printTable, report, say } from "../output.js";
import { attachTo, openAndAttach } from "../terminal/session.js";

export function register(program: Command): void {
  const client = new DaemonClient();

  define(program, "shell <machine>", "open a shell that survives a lost link (Enter ~ . detaches)", "mesh shell atlas")
    .option("--cwd <folder>", "where to start (default: the home folder)")
    .option("--shell <program>", "in place of the user's own shell")
    .option("--title <title>", "what mesh terminal ls calls it")
    .action(async (machine: string, options: { cwd?: string; shell?: string; title?: string }) => {
      process.exitCode = await openAndAttach(machine, options);
    });

  const terminal = define(program, "terminal", "list, rejoin or close terminals", "mesh terminal ls");

  defineReport(terminal, "ls", "list the terminals on every machine", "mesh terminal ls").action(async () => {
    report(await client.call("GET /v1/sessions", { all: true }), ({ sessions, unreachable }) => {
      printTable(
        ["ID", "MACHINE", "STATUS", "OPENED", "BY", "TITLE"],
        sessions.map(({ id, machine, status, exitCode, createdAt, openedBy, kind, title }) => [
          id,
          machine,
          exitCode === null ? status : `${status} ${exitCode}`,
          formatAgo(createdAt),
          kind === "agent" ? `an agent on ${openedBy}` : openedBy,
          title,
        ]),
      );
      say(unreachable.length > 0 && `Could not ask: ${unreachable.join(", ")}.`);
    });
  });

  define(
    terminal,
    "attach <id>",
    "redraw a terminal here and type into it",
    "mesh terminal attach 3f9c2a7d41be-5e0c91d2ab",
  ).action(async (id: string) => {
    process.exitCode = await attachTo(id);
  });

  defineReport(
    terminal,
    "close <id>",
    "end a terminal and its programs",
    "mesh terminal close 3f9c2a7d41be-5e0c91d2ab",
  ).action(async (id: string) => {
    const machine = machineOfTerminal(id);
    report(await client.call("DELETE /v1/terminals/:terminal", { terminal: id }, { machine }), () => say("Closed."));
  });
}
