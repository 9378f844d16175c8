/** How each system's shell is asked to run one command. */
import { posix, win32 } from "node:path";
import { powerShell } from "./windows/system-programs.js";

export interface Invocation {
  program: string;
  args: string[];
  /** On Windows, the arguments are joined with no quoting. */
  isVerbatim?: boolean;
}

export interface ShellInvocation extends Invocation {
  /** To be added to its environment. */
  variables?: Record<string, string>;
}

export function defaultShell(platform: NodeJS.Platform, env: NodeJS.ProcessEnv, accountShell: string | null): string {
  if (platform !== "win32") return env.SHELL || accountShell || "/bin/sh";
  return powerShell(env);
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
export function shellInvocation(
  platform: NodeJS.Platform,
  shell: string,
  command: string | undefined,
): ShellInvocation {
  if (platform === "win32") return windowsInvocation(shell, command);
  if (command === undefined) return { program: shell, args: LOGIN_SHELLS.test(shell) ? ["-l"] : [] };
  const name = posix.basename(shell);
  // sshd gives a shell its bare name as $0, and that starts each of its error messages.
  const zero = TAKES_NAME.test(name) ? [name] : [];
  return { program: shell, args: [...(SKIP_STARTUP_FILES[name] ?? []), "-c", command, ...zero] };
}

/** The default policy refuses every script, and PowerShell prefers `npm.ps1` to `npm.cmd`. */
const ALLOW_SCRIPTS = ["-ExecutionPolicy", "Bypass"];
/** A variable holds 32,767 UTF-16 units, and a character may take two. */
const VARIABLE_PIECE = /.{1,16000}/gsu;

function windowsInvocation(program: string, command: string | undefined): ShellInvocation {
  const name = win32.parse(program).name.toLowerCase();
  const isPowerShell = name === "powershell" || name === "pwsh";
  if (command === undefined) return { program, args: isPowerShell ? ALLOW_SCRIPTS : [] };
  if (name === "cmd") return { program, args: ["/d", "/s", "/c", `"${command}"`], isVerbatim: true };
  if (!isPowerShell) return { program, args: ["-c", command] };
  const pieces = `${command}\n$global:meshOk = $?`.match(VARIABLE_PIECE) ?? [];
  const variables = Object.fromEntries(pieces.map((piece, index) => [`MESH_COMMAND_${index}`, piece]));
  const flags = ["-NoLogo", "-NoProfile", "-NonInteractive", ...ALLOW_SCRIPTS];
  return { program, args: [...flags, "-Command", powerShellScript(Object.keys(variables))], variables };
}

/**
 * The command travels in `variables`, where no quoting can break it and the command line's limit of 32,767 characters
 * does not apply. PowerShell itself exits with only 0 or 1, so the last lines work out the program's own code.
 */
function powerShellScript(variables: string[]): string {
  const pieces = variables.map((name) => `$env:${name}`);
  return [
    `$meshCommand = ${pieces.join(" + ")}`,
    `${pieces.join(" = ")} = $null`,
    "$OutputEncoding = New-Object Text.UTF8Encoding $false",
    "try { [Console]::OutputEncoding = [Console]::InputEncoding = $OutputEncoding } catch {}",
    "$ProgressPreference = 'SilentlyContinue'",
    "$global:LASTEXITCODE = 0",
    "$global:meshOk = $true",
    "try { $meshCommand = [ScriptBlock]::Create($meshCommand) } " +
      "catch { [Console]::Error.WriteLine($_.Exception.InnerException.Message); exit 1 }",
    "& $meshCommand",
    "if (-not $?) { $global:meshOk = $false }",
    "if ($global:meshOk) { exit 0 }",
    "if ($Error.Count -and $Error[0].Exception -is [Management.Automation.CommandNotFoundException]) { exit 127 }",
    "if ($global:LASTEXITCODE) { exit $global:LASTEXITCODE }",
    "exit 1",
  ].join("; ");
}
