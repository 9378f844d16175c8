/** Finding Node. Homebrew and version managers keep it in a folder named for its version, which an upgrade deletes. */
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { shellQuote } from "../base/text.js";

/** As `engines` in package.json. */
export const OLDEST_NODE = "20.3";

const USUAL_PLACES = [
  '"$(command -v node)"',
  "/opt/homebrew/bin/node",
  "/usr/local/bin/node",
  "/usr/bin/node",
  '"${NVM_DIR:-$HOME/.nvm}"/versions/node/*/bin/node',
];
const VERSION_FOLDER = /^v?\d+\.\d+/;
const SEARCH_DEADLINE_MS = 10_000;

/**
 * Shell functions. `is_node FILE` says whether that is a Node that runs and is new enough. `find_node` sets `$node` to
 * one, or fails; it looks first at the other versions beside `former`.
 */
export function findNodeScript(former?: string): string {
  const beside = former?.split("/").map((name) => (VERSION_FOLDER.test(name) ? "*" : name && shellQuote(name)));
  const isNewEnough = `process.exit(process.versions.node.localeCompare("${OLDEST_NODE}", "en", { numeric: true }) < 0 ? 1 : 0)`;
  return `is_node() { [ -x "$1" ] && "$1" -e '${isNewEnough}' </dev/null >/dev/null 2>&1; }
find_node() {
  for node in ${[...(beside ? [beside.join("/")] : []), ...USUAL_PLACES].join(" ")}; do
    is_node "$node" && return
  done
  node=
  return 1
}`;
}

let found = process.execPath;

/** The Node to start other processes with: this process's own, or another once that is gone. */
export function nodePath(): string {
  if (existsSync(found) || process.platform === "win32") return found;
  const script = `${findNodeScript(process.execPath)}\nfind_node && printf %s "$node"`;
  const { stdout } = spawnSync("/bin/sh", ["-c", script], { encoding: "utf8", timeout: SEARCH_DEADLINE_MS });
  if (stdout) return (found = stdout);
  // Linux can still run a deleted program through a process that has it open.
  return process.platform === "linux" ? `/proc/${process.pid}/exe` : found;
}

/** Whether a path from `nodePath` lasts only as long as the process that gave it. */
export function isBorrowed(node: string): boolean {
  return node.startsWith("/proc/");
}
