/** Runs a command as root, but only where that needs no prompt. */
import { execFile, spawn } from "node:child_process";
import { MeshError } from "../base/errors.js";
import { findProgram } from "./find-program.js";
import type { Launch } from "./launch.js";
import { isElevated } from "./windows/processes.js";

const CHECK_MS = 10_000;

/** `variables` are those that the caller set. They go by name, since sudo logs its arguments. */
function withSudo(launch: Launch, variables: string[]): Launch {
  const kept = [...new Set(["LANG", ...variables])].join(",");
  return {
    ...launch,
    program: "sudo",
    args: ["-n", "-H", `--preserve-env=${kept}`, "--", launch.program, ...launch.args],
    isSudo: true,
  };
}

export async function elevate(launch: Launch, variables: string[]): Promise<Launch> {
  if (process.geteuid?.() === 0) return launch;
  if (process.platform === "win32") {
    // Windows has no way to become an administrator without a prompt.
    if (isElevated()) return launch;
    const message = "The daemon there is not running as an administrator, and Windows would prompt.";
    const suggestion = "Start mesh there from an elevated terminal.";
    throw new MeshError("elevation_unavailable", message, { suggestion });
  }
  // Node would search the caller's PATH on this thread.
  const sudo = await findProgram("sudo", launch.env);
  if (!sudo) throw new MeshError("elevation_unavailable", "There is no sudo on the PATH there.");
  // Tried first, so that sudo's refusal is never taken for the command's own exit.
  const trial = withSudo({ ...launch, args: ["-c", "exit 0"] }, variables);
  const failure = await failureOf({ ...trial, program: sudo.program });
  if (failure === undefined) return withSudo(launch, variables);
  throw new MeshError("elevation_unavailable", `sudo cannot be used there without a password: ${failure}`, {
    suggestion:
      "Give that user a NOPASSWD rule in sudoers, or type the password yourself: mesh exec -t MACHINE sudo COMMAND",
  });
}

/** What runs under sudo can be signalled only through sudo. A negative target is a group. */
export function signalAsRoot(targets: number[], signal: NodeJS.Signals): void {
  const kill = `kill -s ${signal.slice(3)} -- ${targets.join(" ")}`;
  if (targets.length > 0)
    spawn("sudo", ["-n", "--", "/bin/sh", "-c", kill], { stdio: "ignore", detached: true }).on("error", () => {});
}

function failureOf({ program, args, env, cwd }: Launch): Promise<string | undefined> {
  return new Promise((resolve) => {
    execFile(program, args, { env, cwd, timeout: CHECK_MS }, (error, _stdout, stderr) =>
      resolve(error ? stderr.trim().split("\n").at(-1) || error.message : undefined),
    ).stdin?.end();
  });
}
