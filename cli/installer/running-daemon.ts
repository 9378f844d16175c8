import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { MeshError, orUndefined } from "../../daemon/base/errors.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { daemonEnvironment, type RestartPlan } from "../../daemon/features/daemon/restart.js";
import { argumentsOf } from "../../daemon/platform/process-info.js";

/** What it takes to start the daemon again as it is now. */
export async function runningDaemon(home: string): Promise<Pick<RestartPlan, "program" | "env">> {
  const { pid, program } = await new DaemonClient(home).call("GET /v1/daemon", {});
  return { program: { node: process.execPath, root: program ?? rootOf(pid) }, env: daemonEnvironment(pid) };
}

/** Release 0.3.0 does not say where it is, but its command line does. */
function rootOf(daemon: number): string {
  for (const word of argumentsOf(daemon).slice(1)) {
    const folder = orUndefined(() => realpathSync(`/proc/${daemon}/cwd`)) ?? "/";
    const script = orUndefined(() => realpathSync(resolve(folder, word))) ?? "";
    const [, root] = /^(.*)\/dist\/(daemon\/main|cli\/mesh)\.cjs$/.exec(script) ?? [];
    if (root) return root;
  }
  throw new MeshError(
    "upgrade_failed",
    "The files of the running mesh are gone, so there would be nothing to go back to.",
    {
      suggestion: "Nothing was changed. Install mesh there by hand.",
    },
  );
}
