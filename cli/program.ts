import { Command } from "commander";
import { VERSION } from "../daemon/base/version.js";
import { OVERVIEW } from "./help.js";
import { setJsonMode, write } from "./output.js";
import { requireUtf8Folder } from "./utf8-input.js";

interface Family {
  commands: string[];
  load: () => Promise<{ register(program: Command): void }>;
}

const FAMILIES: Family[] = [
  { commands: ["up", "down", "daemon"], load: () => import("./commands/daemon.js") },
  { commands: ["restart"], load: () => import("./commands/restart.js") },
  { commands: ["add", "upgrade"], load: () => import("./commands/deploy.js") },
  { commands: ["ls", "status"], load: () => import("./commands/machines.js") },
  { commands: ["invite", "join", "code", "trust"], load: () => import("./commands/pairing.js") },
  {
    commands: ["remove", "rename", "tag", "untag", "leave", "allow", "block", "unblock"],
    load: () => import("./commands/fleet.js"),
  },
  { commands: ["audit"], load: () => import("./commands/audit.js") },
  { commands: ["ui"], load: () => import("./commands/ui.js") },
  { commands: ["exec"], load: () => import("./commands/exec.js") },
  { commands: ["shell", "terminal"], load: () => import("./commands/terminals.js") },
  { commands: ["job"], load: () => import("./commands/jobs.js") },
  { commands: ["agent"], load: () => import("./commands/agents.js") },
  { commands: ["cp", "mv"], load: () => import("./commands/copy.js") },
  { commands: ["sync"], load: () => import("./commands/sync.js") },
  { commands: ["forward", "pipe"], load: () => import("./commands/forward.js") },
  { commands: ["ssh", "ssh-config"], load: () => import("./commands/ssh.js") },
  { commands: ["ssh-proxy"], load: () => import("./commands/ssh-proxy.js") },
  { commands: ["relay", "doctor"], load: () => import("./commands/network.js") },
  { commands: ["mcp"], load: () => import("./commands/mcp.js") },
  { commands: ["screenshot", "screen"], load: () => import("./commands/screen.js") },
  { commands: ["service"], load: () => import("./commands/service.js") },
  // Its hidden command is not listed, so that every family is loaded for it.
  { commands: ["completion"], load: () => import("./commands/completion.js") },
];

/** The commands that take a path on this machine, which may be a relative one. */
const USES_FOLDER = /^(mesh (cp|mv|sync|screenshot)|relay enable|agent (dis)?allow)$/;

/** Loads only the family of `command`, for speed, or all of them when it is not known. */
export async function buildProgram(command?: string): Promise<Command> {
  const program = new Command("mesh")
    .version(VERSION)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ writeOut: (text) => write(process.stdout, text) })
    .showHelpAfterError("See the commands with: mesh --help")
    .hook("preAction", (_program, action) => setJsonMode(action.optsWithGlobals<{ json?: boolean }>().json ?? false))
    .hook("preAction", (_program, action) => {
      if (USES_FOLDER.test(`${action.parent?.name()} ${action.name()}`)) requireUtf8Folder();
    });
  program.helpInformation = () => OVERVIEW;
  const wanted = FAMILIES.filter((family) => command !== undefined && family.commands.includes(command));
  for (const family of await Promise.all((wanted.length > 0 ? wanted : FAMILIES).map(({ load }) => load()))) {
    family.register(program);
  }
  return program;
}
