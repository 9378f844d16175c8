import { win32 } from "node:path";

/** Given a bare name, Windows looks in the current folder first, where anyone's download may have that name. */
export function systemProgram(name: string, env: NodeJS.ProcessEnv = process.env): string {
  return win32.join(env.SystemRoot ?? "C:\\Windows", "System32", name);
}

export function powerShell(env: NodeJS.ProcessEnv = process.env): string {
  return systemProgram("WindowsPowerShell\\v1.0\\powershell.exe", env);
}

/** PowerShell takes curly quotes for quotes too. */
export function quoteForPowerShell(text: string): string {
  return `'${text.replace(/['\u2018-\u201b]/g, "$&$&")}'`;
}
