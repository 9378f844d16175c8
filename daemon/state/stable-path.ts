/**
 * The one path by which services, MCP entries and the ssh config start mesh, wherever mesh and Node are today.
 * In the state folder, `app/current` is a link to the copy of mesh in use, and `app/node` is a script that finds Node.
 */
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { MeshError, messageOf, orUndefined } from "../base/errors.js";
import { shellQuote } from "../base/text.js";
import { findNodeScript, isBorrowed, nodePath, OLDEST_NODE } from "../platform/node.js";
import { meshHome } from "./daemon-address.js";
import { attempt } from "./notes.js";
import { replaceFile, syncFolder } from "./replace.js";

/** A copy of mesh, and the Node that runs it. */
export interface Program {
  node: string;
  /** The folder that holds package.json. */
  root: string;
}

const ROOT = resolve(fileURLToPath(new URL("../../..", import.meta.url)));

export function thisProgram(): Program {
  return { node: nodePath(), root: ROOT };
}

export function appFolder(home: string): string {
  return join(home, "app");
}

export function cliScript(root: string): string {
  return join(root, "dist", "cli", "mesh.cjs");
}

/** Windows needs no stable path: Node and npm keep theirs there, and no builds are sent to it. */
export function stableProgram(home: string): Program {
  if (process.platform === "win32") return thisProgram();
  return { node: join(appFolder(home), "node"), root: currentLink(home) };
}

/** Where the stable path leads, if it has been made. */
export function currentRoot(home: string): string | undefined {
  return orUndefined(() => fs.readlinkSync(currentLink(home)));
}

/** Makes the stable path lead to `program`. After a crash it leads to the old copy or to the new. */
export function setCurrent(home: string, { node, root }: Program = thisProgram()): void {
  if (process.platform === "win32") return;
  const stable = stableProgram(home);
  const draft = `${stable.root}.${process.pid}.draft`;
  try {
    fs.mkdirSync(appFolder(home), { recursive: true, mode: 0o700 });
    if (!isBorrowed(node)) {
      writeScript(stable.node, nodeScript(node));
      writeScript(join(appFolder(home), "mesh"), meshScript(home));
    }
    if (currentRoot(home) === root) return;
    fs.rmSync(draft, { force: true });
    fs.symlinkSync(root, draft);
    fs.renameSync(draft, stable.root);
    syncFolder(appFolder(home));
  } catch (error) {
    throw new MeshError("persist_failed", `Could not make ${stable.root} lead to ${root}: ${messageOf(error)}.`);
  }
}

/** The service should start the copy that was started last. A full disk must not fail that start. */
export function updateCurrent(home: string, program?: Program): void {
  if (currentRoot(home) !== undefined) attempt(() => setCurrent(home, program));
}

/**
 * The CLI of a build that `mesh upgrade` or `mesh add` put here after this copy was installed or built. The copy that
 * came last is the one that the user means, so this one hands over to it.
 */
export function laterScript(): string | undefined {
  return orUndefined(() => {
    const home = meshHome();
    const link = fs.lstatSync(currentLink(home), { throwIfNoEntry: false });
    const root = link && fs.realpathSync(currentLink(home));
    if (!root || root === ROOT || dirname(root) !== fs.realpathSync(appFolder(home))) return undefined;
    return fs.statSync(cliScript(ROOT)).mtimeMs < link.mtimeMs ? cliScript(root) : undefined;
  });
}

function currentLink(home: string): string {
  return join(appFolder(home), "current");
}

function nodeScript(node: string): string {
  return `# Written by mesh. Runs the Node that mesh last used, or another once that is gone.
node=${shellQuote(node)}
${findNodeScript(node)}
[ -x "$node" ] || find_node || { echo "mesh: Its Node is gone. Install Node ${OLDEST_NODE} or later." >&2; exit 127; }
exec "$node" "$@"`;
}

function meshScript(home: string): string {
  const { node, root } = stableProgram(home);
  return `# Written by mesh. Runs the copy of mesh that is in use.
[ -n "$MESH_HOME" ] || export MESH_HOME=${shellQuote(home)}
exec ${shellQuote(node)} ${shellQuote(cliScript(root))} "$@"`;
}

function writeScript(path: string, body: string): void {
  const text = `#!/bin/sh\n${body}\n`;
  if (orUndefined(() => fs.readFileSync(path, "utf8")) !== text) replaceFile(path, text, { mode: 0o700 });
}
