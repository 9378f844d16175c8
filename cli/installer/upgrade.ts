/** The target's part of `mesh upgrade`, up to the restart. It runs as a command of the old daemon, which may be release 0.3.0. */
import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { MeshError, orUndefined } from "../../daemon/base/errors.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { daemonEnvironment, startRestarter } from "../../daemon/features/daemon/restart.js";
import { argumentsOf } from "../../daemon/platform/process-info.js";
import { lockHolder } from "../../daemon/state/lock.js";
import { appFolder, currentRoot } from "../../daemon/state/stable-path.js";
import { placeBuild, removeUnused } from "./builds.js";
import { requireRunnable } from "./checks.js";
import type { InstallReply, InstallRequest, UpgradeTask } from "./protocol.js";

export async function startUpgrade(
  home: string,
  script: string,
  request: InstallRequest,
  task: UpgradeTask,
): Promise<InstallReply> {
  const { pid, program: reported } = await new DaemonClient(home).call("GET /v1/daemon", {});
  const old = { node: process.execPath, root: reported ?? rootOf(pid) };
  try {
    const program = await placeBuild(home, resolve(script, ".."), request);
    if (realpathSync(program.root) === old.root && currentRoot(home) !== undefined) return { status: "unchanged" };
    await requireRunnable(program);
    await startRestarter({ home, env: daemonEnvironment(pid), program: old, upgrade: { ...task, program } }, script);
    return { status: "restarting" };
  } catch (error) {
    // The holder of the lock is another upgrade, whose build must stay.
    if (!lockHolder(appFolder(home))) removeUnused(home, [old.root]);
    throw error;
  }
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
