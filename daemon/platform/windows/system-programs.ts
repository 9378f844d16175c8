import { existsSync } from "node:fs";
import { win32 } from "node:path";

/** Given a bare name, Windows looks in the current folder first, where anyone's download may have that name. */
export function systemProgram(name: string, env: NodeJS.ProcessEnv = process.env): string {
  return win32.join(env.SystemRoot ?? "C:\\Windows", "System32", name);
}

export function powerShell(env: NodeJS.ProcessEnv = process.env): string {
  return systemProgram("WindowsPowerShell\\v1.0\\powershell.exe", env);
}

/**
 * What the CLI passes to `spawn` for a program on the user's PATH. On Windows one that is not there becomes a path that
 * does not exist.
 */
export function onUserPath(name: string): string {
  if (process.platform !== "win32" || /[/\\]/.test(name)) return name;
  const file = /\.exe$/i.test(name) ? name : `${name}.exe`;
  const folders = (process.env.PATH ?? "")
    .replaceAll('"', "")
    .split(";")
    .filter((folder) => win32.isAbsolute(folder));
  return folders.map((folder) => win32.join(folder, file)).find((path) => existsSync(path)) ?? systemProgram(file);
}

/** PowerShell takes curly quotes for quotes too. */
export function quoteForPowerShell(text: string): string {
  return `'${text.replace(/['\u2018-\u201b]/g, "$&$&")}'`;
}
