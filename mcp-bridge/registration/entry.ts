/** What a client is told to run. */
import { homedir } from "node:os";
import { join } from "node:path";
import { meshHome } from "../../daemon/client/client.js";
import { cliScript, stableProgram } from "../../daemon/control.js";
import type { Client } from "./clients.js";
import { isTable, type Table } from "./format.js";

export interface Bridge {
  command: string;
  args: string[];
  env?: { MESH_HOME: string };
}

/** Absolute throughout, since a desktop program has no useful PATH and passes on few variables. */
export function thisBridge(): Bridge {
  const { node, root } = stableProgram(meshHome());
  const env = process.env.MESH_HOME ? { env: { MESH_HOME: meshHome() } } : {};
  return { command: node, args: [cliScript(root), "mcp", "serve"], ...env };
}

/** The bridge as one line for that platform's shell, which on Windows is PowerShell. */
export function shellLine({ command, args }: Bridge, platform: NodeJS.Platform): string {
  const [plain, quote] = platform === "win32" ? [/^[\w\\/:.-]+$/, "''"] : [/^[\w/:.@+-]+$/, "'\\''"];
  const line = [command, ...args]
    .map((word) => (plain.test(word) ? word : `'${word.replaceAll("'", quote)}'`))
    .join(" ");
  return platform === "win32" && line.startsWith("'") ? `& ${line}` : line;
}

/** Keeps what the user added. Dropping a flag such as --machines would widen what an agent may do. */
export function entryFor(client: Pick<Client, "isTyped">, bridge: Bridge, existing: Table = {}): Table {
  const words = wordsOf(existing);
  const serve = serveIndex(words);
  const env = bridge.env && { env: { ...(isTable(existing.env) ? existing.env : {}), ...bridge.env } };
  const flags = serve < 0 ? [] : words.slice(serve + 1);
  // A registered client has a model behind it.
  const view = flags.some((flag) => /^--view(=|$)/.test(flag)) ? [] : ["--view", "text"];
  const args = [...bridge.args, ...flags, ...view];
  return { ...existing, ...(client.isTyped && { type: "stdio" }), command: bridge.command, args, ...env };
}

/** Another product's server may be called mesh too. */
export function isOurs(entry: Table): boolean {
  const words = wordsOf(entry);
  if (words.length === 0) return !Object.keys(entry).some((key) => /url$/i.test(key));
  return serveIndex(words) >= 0 || words.some((word) => /(^|[/\\])mesh(\.\w+)?$/.test(word));
}

/** The state folder whose daemon an entry's bridge uses. */
export function homeOf({ env }: Table): string {
  return isTable(env) && typeof env.MESH_HOME === "string" ? env.MESH_HOME : join(homedir(), ".mesh");
}

export function wordsOf({ command, args }: Table): string[] {
  // People also write the whole line as the command.
  const head = typeof command === "string" && / mcp serve\b/.test(command) ? command.trim().split(/\s+/) : command;
  return [head, args].flat().filter((word) => typeof word === "string");
}

function serveIndex(words: string[]): number {
  return words.findIndex((word, index) => word === "serve" && words[index - 1] === "mcp");
}
