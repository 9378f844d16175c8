/** How each system's shell is asked to run one command. */
import { posix, win32 } from "node:path";

export interface Invocation {
  program: string;
  args: string[];
}

export function defaultShell(platform: NodeJS.Platform, env: NodeJS.ProcessEnv, accountShell: string | null): string {
  if (platform !== "win32") return env.SHELL || accountShell || "/bin/sh";
  return win32.join(env.SystemRoot ?? "C:\\Windows", "System32", "WindowsPowerShell", "v1.0", "powershell.exe");
}

/** Left to itself a shell lets these files print, and read the command's input. `startup-files.ts` has them read quietly. */
const SKIP_STARTUP_FILES: Record<string, string[]> = {
  bash: ["--norc"],
  zsh: ["-f"],
  fish: ["--no-config"],
  csh: ["-f"],
  tcsh: ["-f"],
};

const LOGIN_SHELLS = /(^|\/)(ba|da|a|z|m?k|t?c|fi)?sh$/;
/** Shells in which the word after the command becomes $0. */
const TAKES_NAME = /^(ba|da|a|z|m?k)?sh$/;

/** With no command, the shell is an interactive one. */
export function shellInvocation(platform: NodeJS.Platform, shell: string, command: string | undefined): Invocation {
  if (command === undefined)
    return { program: shell, args: platform !== "win32" && LOGIN_SHELLS.test(shell) ? ["-l"] : [] };
  if (platform === "win32") {
    const flags = ["-NoLogo", "-NoProfile", "-NonInteractive"];
    return { program: shell, args: [...flags, "-Command", powerShellScript(command)] };
  }
  const name = posix.basename(shell);
  // sshd gives a shell its bare name as $0, and that starts each of its error messages.
  const zero = TAKES_NAME.test(name) ? [name] : [];
  return { program: shell, args: [...(SKIP_STARTUP_FILES[name] ?? []), "-c", command, ...zero] };
}

/**
 * The command travels as base64, so no quoting can break it. (-EncodedCommand would do that too, but turns stderr into
 * XML.) PowerShell itself exits with only 0 or 1, so the last lines work out the program's own code.
 */
function powerShellScript(command: string): string {
  const withStatus = Buffer.from(`${command}\n$global:meshOk = $?`).toString("base64");
  return [
    "$OutputEncoding = New-Object Text.UTF8Encoding $false",
    "try { [Console]::OutputEncoding = [Console]::InputEncoding = $OutputEncoding } catch {}",
    "$ProgressPreference = 'SilentlyContinue'",
    "$global:LASTEXITCODE = 0",
    "$global:meshOk = $true",
    `try { $meshCommand = [ScriptBlock]::Create($OutputEncoding.GetString([Convert]::FromBase64String('${withStatus}'))) } ` +
      "catch { [Console]::Error.WriteLine($_.Exception.InnerException.Message); exit 1 }",
    "& $meshCommand",
    "if (-not $?) { $global:meshOk = $false }",
    "if ($global:meshOk) { exit 0 }",
    "if ($Error.Count -and $Error[0].Exception -is [Management.Automation.CommandNotFoundException]) { exit 127 }",
    "if ($global:LASTEXITCODE) { exit $global:LASTEXITCODE }",
    "exit 1",
  ].join("; ");
}
