/** The owner's commands. Each acts on this machine alone. */
import { resolve } from "node:path";
import { Argument, type Command } from "commander";
import { shellQuote } from "../../daemon/base/text.js";
import { type DaemonClient, type InputAt } from "../../daemon/client/client.js";
import type { AgentSettingsView } from "../../daemon/features/agents/settings-api.js";
import { define, defineReport } from "../arguments.js";
import { print, report, say } from "../output.js";
import { field } from "./views.js";

const CONSENT = { on: true, off: false, auto: null };

export function registerSettings(agent: Command, client: DaemonClient): void {
  const change = async (body: InputAt<"PATCH /v1/agent-settings">): Promise<void> =>
    report(await client.call("PATCH /v1/agent-settings", body), printSettings);

  defineReport(agent, "settings", "show what helpers may do on this machine", "mesh agent settings").action(async () =>
    report(await client.call("GET /v1/agent-settings", {}), printSettings),
  );

  defineReport(
    agent,
    "allow <folder>",
    "let helpers work in this folder here, and below it",
    "mesh agent allow ~/work",
  ).action((folder: string) => change({ allow: fromHere(folder) }));

  defineReport(
    agent,
    "disallow <folder>",
    "take that back, and stop the helpers in it",
    "mesh agent disallow ~/work",
  ).action((folder: string) => change({ disallow: fromHere(folder) }));

  defineReport(
    agent,
    "host",
    "let helpers run here as you, outside Docker (auto: only in a container)",
    "mesh agent host on",
  )
    .addArgument(new Argument("<consent>").choices(Object.keys(CONSENT)))
    .action((consent: keyof typeof CONSENT) => change({ host: CONSENT[consent] }));

  defineReport(
    agent,
    "image <image>",
    "name the Docker image for nested mode here, or none",
    "mesh agent image my-agents:latest",
  ).action((image: string) => change({ image: image === "none" ? null : image }));

  const provider = define(
    agent,
    "provider",
    "add or remove an ACP command here",
    "mesh agent provider add cursor cursor-agent acp",
  );

  defineReport(
    provider,
    "add <name> <command> [arguments...]",
    "add one, or change how a known one starts",
    "mesh agent provider add cursor cursor-agent acp",
  )
    .passThroughOptions()
    .action((name: string, command: string, args: string[]) =>
      change({ providers: { [name]: { command: /[/\\]/.test(command) ? fromHere(command) : command, args } } }),
    );

  defineReport(provider, "remove <name>", "forget one that was added", "mesh agent provider remove cursor").action(
    (name: string) => change({ providers: { [name]: null } }),
  );
}

/** The daemon would take a relative path from the home folder. It expands `~` itself. */
function fromHere(path: string): string {
  return path === "" || /^~($|[/\\])/.test(path) ? path : resolve(path);
}

function printSettings({ workspaces, host, inContainer, image, providers, stopped }: AgentSettingsView): void {
  const hostMode =
    (host ?? inContainer)
      ? `allowed${host ? "" : ", as this is a container"}: a helper with tools has your whole account`
      : "not allowed. To consent: mesh agent host on";
  print(
    field("Folders", workspaces.join(", ") || "none. To allow one: mesh agent allow FOLDER"),
    field("Host mode", hostMode),
    field("Nested image", image ?? "none"),
    ...providers.map(({ name, command, args }) =>
      field("Provider", `${name}: ${[command, ...args].map(shellQuote).join(" ")}`),
    ),
  );
  say(...stopped.map((id) => `Closed ${id}, which this no longer allows.`));
}
