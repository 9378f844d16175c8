import { Option, type Command } from "commander";
import { meshHome } from "../../daemon/client/client.js";
import { setCurrent } from "../../daemon/control.js";
import type { Change, Finding, Options, Outcome } from "../../mcp-bridge/registration/registrar.js";
import type { BridgeOptions } from "../../mcp-bridge/server.js";
import { define, defineReport, parseList } from "../arguments.js";
import { print, printTable, report, say } from "../output.js";

const CLIENTS = "claude-code, cursor, codex, claude-desktop, vscode or gemini";

const STATES: Record<Finding["state"], string> = {
  current: "installed",
  outdated: "out of date",
  absent: "not installed",
  foreign: "your own, or another product's",
  no_client: "client not found",
  unreadable: "unreadable",
};

const ACTIONS: Record<Change["action"], [done: string, planned?: string]> = {
  added: ["added", "would add"],
  updated: ["updated", "would update"],
  removed: ["removed", "would remove"],
  unchanged: ["unchanged"],
  kept: ["kept your own"],
  failed: ["failed"],
};

// Loaded late, so that `serve` does not wait for the parsers.
const registrar = () => import("../../mcp-bridge/registration/registrar.js");

export function register(program: Command): void {
  const mcp = defineReport(program, "mcp", "give AI agents these machines as tools", "mesh mcp install").action(
    showState,
  );

  for (const [verb, summary] of [
    ["install", "register the bridge and its skill with every agent client found"],
    ["uninstall", "take them out again"],
  ] as const) {
    defineReport(mcp, verb, summary, `mesh mcp ${verb} --client cursor --dry-run`)
      .option("--client <name>", `only this one: ${CLIENTS}`)
      .option("--dry-run", "show the change and write nothing")
      .action(async (options: Options) => {
        if (verb === "install" && !options.dryRun) setCurrent(meshHome());
        const outcome = await (await registrar())[verb](options);
        report(outcome, describeOutcome);
        process.exitCode = outcome.ok ? 0 : 1;
      });
  }

  defineReport(mcp, "path", "print the command that starts the bridge", "mesh mcp path").action(async () => {
    setCurrent(meshHome());
    report((await registrar()).describeBridge(), ({ commandLine }) => print(commandLine));
  });

  defineReport(mcp, "print", "print the entry to paste into a client's settings", "mesh mcp print --client codex")
    .option("--client <name>", `in the form for ${CLIENTS}`)
    .action(async ({ client }: Options) => {
      const { settings, text } = (await registrar()).snippet(client);
      setCurrent(meshHome());
      report(settings, () => print(...text.trimEnd().split("\n")));
    });

  define(mcp, "serve", "run the MCP bridge on stdio", "mesh mcp serve --tools machines,commands,jobs --machines atlas")
    .option(
      "--tools <families>",
      "only these: machines, commands, terminals, jobs, files, forward, screen, agents",
      parseList,
    )
    .option("--machines <names>", "confine the agent to these machines", parseList)
    .addOption(
      new Option("--view <view>", "text drops escape codes and redrawn lines from output (default: raw)").choices([
        "text",
        "raw",
      ]),
    )
    .action(async (options: BridgeOptions) => (await import("../../mcp-bridge/server.js")).serveBridge(options));
}

async function showState(): Promise<void> {
  const { describeBridge, inspect } = await registrar();
  report({ bridge: describeBridge(), ...inspect() }, ({ bridge, clients, skills }) => {
    const findings = [...clients, ...skills];
    print(`Bridge: ${bridge.commandLine}`, ...(bridge.env ? [`MESH_HOME: ${bridge.env.MESH_HOME}`] : []), "");
    printTable(
      ["CLIENT", "STATE", "FILE"],
      findings.map(({ name, state, file }) => [name, STATES[state], file]),
    );
    sayErrors(findings);
    if (clients.some(({ state }) => state === "absent" || state === "outdated")) say("Register with: mesh mcp install");
  });
}

function describeOutcome({ dryRun, changes }: Outcome): void {
  for (const { name, action, file, backup, diff = [] } of changes) {
    const [done, planned = done] = ACTIONS[action];
    print(
      `${name.padEnd(14)}  ${(dryRun ? planned : done).padEnd(13)}  ${file}${backup ? ` (backup: ${backup})` : ""}`,
    );
    print(...diff.map((line) => `  ${line}`));
  }
  sayErrors(changes);
  if (dryRun) say("Nothing was written.");
  else if (changes.some(({ action }) => ["added", "updated", "removed"].includes(action))) {
    say("Restart a running client for it to see the change.");
  }
}

function sayErrors(items: (Finding | Change)[]): void {
  for (const { error } of items) if (error) say(`mesh: ${error.message}`, error.suggestion);
}
