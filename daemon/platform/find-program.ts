/** Finding an installed program, to run it with no shell in between. */
import { accessSync, constants, readFileSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join, win32 } from "node:path";
import type { Env } from "./login-env.js";
import type { Invocation } from "./shell.js";

/** `command` is a bare name or an absolute path. Relative folders on the PATH are skipped: they would be the workspace. */
export function findProgram(command: string, env: Env): Invocation | undefined {
  const isWindows = process.platform === "win32";
  const [, searched = ""] =
    Object.entries(env).find(([name]) => (isWindows ? name.toUpperCase() : name) === "PATH") ?? [];
  const folders = searched.split(delimiter).filter((folder) => isAbsolute(folder));
  const endings = isWindows && !/\.(exe|cmd)$/i.test(command) ? [".exe", ".cmd"] : [""];
  const found = (isAbsolute(command) ? [command] : folders.map((folder) => join(folder, command)))
    .flatMap((path) => endings.map((ending) => path + ending))
    .find(isProgram);
  if (found === undefined) return undefined;
  return isWindows && /\.cmd$/i.test(found)
    ? behindNpmShim(found, readFileSync(found, "utf8"))
    : { program: found, args: [] };
}

/** Only cmd.exe runs a batch file, and no quoting is safe from it. So what npm's shim would run is run directly. */
export function behindNpmShim(path: string, text: string): Invocation | undefined {
  const [, relative] = /"%dp0%\\([^"]+)"\s+%\*/.exec(text) ?? [];
  if (relative === undefined) return undefined;
  const target = win32.join(win32.dirname(path), relative);
  return /\.exe$/i.test(target) ? { program: target, args: [] } : { program: process.execPath, args: [target] };
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
