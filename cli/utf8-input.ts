/** Node turns bytes that are not UTF-8 into U+FFFD, which would name another file or run another command. */
import { isUtf8 } from "node:buffer";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { MeshError } from "../daemon/base/errors.js";
import { meshHome } from "../daemon/client/client.js";

export const REPLACEMENT = "\ufffd";

export function requireUtf8Arguments(args: string[]): void {
  // Windows gives its arguments as text.
  if (process.platform === "win32" || !args.some((arg) => arg.includes(REPLACEMENT))) return;
  const suggestion =
    "Convert it to UTF-8. To reach a file with such a name, use a wildcard on its machine or copy its folder; " +
    "in a command, write the byte as $(printf '\\361').";
  // Elsewhere the bytes cannot be had, so a U+FFFD that was really typed is refused too.
  const typed = process.platform === "linux" ? typedArguments(args.length) : undefined;
  const bad = typed ? typed.find((bytes) => !isUtf8(bytes)) : args.find((arg) => arg.includes(REPLACEMENT));
  if (bad === undefined) return;
  const shown = typeof bad === "string" ? bad : escaped(bad);
  throw new MeshError("invalid_argument", `An argument is not valid UTF-8: ${shown}`, { suggestion });
}

/** For a command that makes paths from the current folder. */
export function requireUtf8Folder(): void {
  const folder = realpathSync.native(".", "buffer");
  if (isUtf8(folder)) return;
  throw new MeshError("invalid_argument", `The current folder's path is not valid UTF-8: ${escaped(folder)}`, {
    suggestion: "Rename it, or run this from another folder.",
  });
}

/** A start would otherwise make a second home folder, with U+FFFD in its name. */
export function requireUtf8Home(): void {
  const [folder] = /^.*\ufffd[^/\\]*/s.exec(meshHome()) ?? [];
  if (folder === undefined || existsSync(folder)) return;
  throw new MeshError("invalid_argument", `The state folder's path is not valid UTF-8: ${meshHome()}`, {
    suggestion: "Rename that folder, or point HOME or MESH_HOME at a link to it whose name is UTF-8.",
  });
}

function typedArguments(count: number): Buffer[] {
  const words = readFileSync("/proc/self/cmdline", "latin1").split("\0").slice(0, -1);
  return words.slice(-count).map((word) => Buffer.from(word, "latin1"));
}

/** From shortly before its first byte that is not ASCII, since an argument may be long. */
function escaped(bytes: Buffer): string {
  const start = Math.max(0, bytes.findIndex((byte) => byte >= 0x80) - 100);
  const text = bytes.toString("latin1", start, start + 200);
  return text.replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).toUpperCase()}`);
}
