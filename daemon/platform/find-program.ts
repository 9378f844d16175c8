/** Finding an installed program, to run it with no shell in between. */
import { access, constants, readFile, stat } from "node:fs/promises";
import { delimiter, isAbsolute, join, win32 } from "node:path";
import { MeshError } from "../base/errors.js";
import type { DiskUser } from "./disk.js";
import type { Env } from "./launch.js";
import { onPath } from "./real-path.js";
import type { Invocation } from "./shell.js";
import { pathOf } from "./windows/environment.js";

/** `command` is a bare name or an absolute path. Rejects only when a file system does not answer. */
export async function findProgram(command: string, env: Env, caller?: DiskUser): Promise<Invocation | undefined> {
  for (const path of candidatePaths(command, env)) {
    if (!(await isProgram(path, caller))) continue;
    if (process.platform !== "win32" || !/\.cmd$/i.test(path)) return { program: path, args: [] };
    return behindNpmShim(path, await onPath(path, (real) => readFile(real, "utf8"), caller));
  }
  return undefined;
}

export function isProgram(path: string, caller?: DiskUser): Promise<boolean> {
  const check = async (real: string): Promise<boolean> => {
    await access(real, constants.X_OK);
    return (await stat(real)).isFile();
  };
  return onPath(path, check, caller).catch((error: unknown) => {
    if (error instanceof MeshError) throw error;
    return false;
  });
}

/** Relative folders on the PATH are skipped: they would be the workspace. */
function candidatePaths(command: string, env: Env): string[] {
  const isWindows = process.platform === "win32";
  // Windows allows quotes around a folder.
  const searched = isWindows ? pathOf(env).replaceAll('"', "") : (env.PATH ?? "");
  const folders = searched.split(delimiter).filter((folder) => isAbsolute(folder));
  const endings = isWindows && !/\.(exe|cmd)$/i.test(command) ? [".exe", ".cmd"] : [""];
  return (isAbsolute(command) ? [command] : folders.map((folder) => join(folder, command))).flatMap((path) =>
    endings.map((ending) => path + ending),
  );
}

/** Only cmd.exe runs a batch file, and no quoting is safe from it. So what npm's shim would run is run directly. */
export function behindNpmShim(path: string, text: string): Invocation | undefined {
  const [, relative] = /"%dp0%\\([^"]+)"\s+%\*/.exec(text) ?? [];
  if (relative === undefined) return undefined;
  const target = win32.join(win32.dirname(path), relative);
  return /\.exe$/i.test(target) ? { program: target, args: [] } : { program: process.execPath, args: [target] };
}
