import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { errnoOf, MeshError, messageOf } from "../../daemon/base/errors.js";
import { onUserPath } from "../../daemon/control.js";

const PASSED_SIGNALS = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"] as const;

/** Runs the system's ssh on this process's own streams, and ends as it does. */
export async function runSsh(args: string[]): Promise<void> {
  // On Windows ssh gets the console's Ctrl-C itself, and any signal sent to it would kill it outright.
  const pass = (signal: NodeJS.Signals): unknown => process.platform === "win32" || ssh.kill(signal);
  // These come first, or an early signal would end this process and leave ssh running.
  for (const signal of PASSED_SIGNALS) process.on(signal, pass);
  const ssh = spawn(onUserPath("ssh"), args, { stdio: "inherit" });
  await once(ssh, "exit").catch((error: unknown) => {
    const cause = errnoOf(error) === "ENOENT" ? "there is none on the PATH" : messageOf(error);
    throw new MeshError("spawn_failed", `mesh ssh runs the system's ssh, but ${cause}.`, {
      suggestion: "Install OpenSSH's client, or use mesh shell and mesh exec, which need none.",
    });
  });
  for (const signal of PASSED_SIGNALS) process.off(signal, pass);
  const { exitCode, signalCode } = ssh;
  // The code is for a signal that Node ignores, such as SIGPIPE.
  process.exitCode = signalCode ? 128 + constants.signals[signalCode] : (exitCode ?? undefined);
  if (signalCode) process.kill(process.pid, signalCode);
}
