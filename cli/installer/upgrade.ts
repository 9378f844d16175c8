/** The target's part of `mesh upgrade`, up to the restart. It runs as a command of the old daemon, which may be release 0.3.0. */
import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { startRestarter } from "../../daemon/features/daemon/restart.js";
import { identify } from "../../daemon/platform/processes.js";
import { currentRoot } from "../../daemon/state/stable-path.js";
import { placeBuild, removeUnused } from "./builds.js";
import { requireRunnable } from "./checks.js";
import type { InstallReply, InstallRequest, UpgradeTask } from "./protocol.js";
import { runningDaemon } from "./running-daemon.js";

/** `receiver` is the pid of the script that is about to unpack the build. */
export async function guardArrival(home: string, script: string, receiver: number): Promise<void> {
  await startRestarter({ home, ...(await runningDaemon(home)), receiver: identify(receiver) }, script);
}

export async function startUpgrade(
  home: string,
  script: string,
  request: InstallRequest,
  task: UpgradeTask,
): Promise<InstallReply> {
  const { program: old, env } = await runningDaemon(home);
  try {
    const program = await placeBuild(home, resolve(script, ".."), request);
    if (realpathSync(program.root) === old.root && currentRoot(home) !== undefined) return { status: "unchanged" };
    await requireRunnable(program);
    await startRestarter({ home, env, program: old, upgrade: { ...task, program } }, script);
    return { status: "restarting" };
  } catch (error) {
    removeUnused(home, [old.root]);
    throw error;
  }
}
