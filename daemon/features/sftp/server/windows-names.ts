/** Windows paths as OpenSSH's port spells them: `/C:/Users/ann`, with the drives as the entries of `/`. */
import { posix } from "node:path";

export function isDriveList(name: string): boolean {
  return name.startsWith("/") && posix.normalize(name) === "/";
}

export function toWindows(name: string): string {
  const drive = /^\/*([a-z]:)(?:[\\/]|$)(.*)/is.exec(name);
  return (drive ? `${drive[1]}/${drive[2]}` : name).replaceAll("/", "\\");
}

export function fromWindows(path: string): string {
  return path.replaceAll("\\", "/").replace(/^(?=[a-z]:)/i, "/");
}
