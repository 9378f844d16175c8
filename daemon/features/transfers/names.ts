import { isUtf8 } from "node:buffer";
import { sep } from "node:path";
import { isDeviceName } from "../../platform/windows-path.js";
import { bytesOf, PARTIAL_PREFIX, shown } from "./protocol.js";

/** Why this system cannot hold a file of this name; undefined when it can. */
export function nameProblem(platform: NodeJS.Platform, name: string): string | undefined {
  if (name === "" || name === "." || name === ".." || name.includes("/")) return "is not a file's name";
  if (name.toLowerCase().startsWith(PARTIAL_PREFIX)) return "is a name that mesh keeps for unfinished files";
  if (platform !== "linux" && !isUtf8(bytesOf(name))) return "is not UTF-8, which this system requires";
  if (platform !== "win32") return name.length > 255 && platform === "linux" ? "is longer than 255 bytes" : undefined;
  // eslint-disable-next-line no-control-regex
  if (/[\x00-\x1f<>:"\\|?*]|[ .]$/.test(name)) return "has a character or an ending that Windows forbids";
  return isDeviceName(shown(name)) ? "is the name of a Windows device" : undefined;
}

/** Equal for two names that a case-insensitive file system treats as one. */
export function foldedName(name: string): string {
  return shown(name).normalize("NFD").toUpperCase().toLowerCase();
}

/** Whether a path has no name of its own, such as `.`, `~` or a root. */
export function meansContents(path: string, isWindows = process.platform === "win32"): boolean {
  const plain = isWindows ? path.replaceAll("\\", "/").replace(/^[a-z]:(?=\/*$)/i, "") : path;
  return /(^|\/)\.{1,2}\/*$|^~?\/*$/.test(plain);
}

/** Whether a path can only be a folder's, because it ends in a slash or has no name of its own. */
export function meansFolder(path: string): boolean {
  return path.endsWith("/") || path.endsWith(sep) || meansContents(path);
}
