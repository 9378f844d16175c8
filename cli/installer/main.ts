/**
 * installer.cjs, which needs no other file. With a state folder for an argument it installs the build that was unpacked
 * beside it. With none it is the restarter, and gets its plan as a supervisor does.
 */
import { readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { ignore } from "../../daemon/base/async.js";
import { MeshError } from "../../daemon/base/errors.js";
import type { RestartPlan } from "../../daemon/features/daemon/restart.js";
import { refuseDebugger } from "../../daemon/platform/debugger.js";
import { runSupervisor } from "../../daemon/platform/supervisor.js";
import { joinFleet } from "./add.js";
import { LINE_MARK, type InstallReply, type InstallRequest } from "./protocol.js";
import { Restarter } from "./restarter.js";
import { startUpgrade } from "./upgrade.js";

const [, script = "", home] = process.argv;

async function install(home: string): Promise<InstallReply> {
  const incoming = dirname(script);
  const request = JSON.parse(readFileSync(join(incoming, "request.json"), "utf8")) as InstallRequest;
  // It may hold an invite.
  rmSync(join(incoming, "request.json"));
  const { task } = request;
  return task.kind === "add" ? joinFleet(home, incoming, request, task) : startUpgrade(home, script, request, task);
}

async function restart(plan: RestartPlan | undefined): Promise<void> {
  if (!plan) return;
  const restarter = new Restarter(plan, script);
  if (!plan.guard) await restarter.prepare();
  void (plan.guard ? restarter.guard(plan.guard) : restarter.run()).finally(() => process.exit());
}

if (home === undefined) {
  void runSupervisor(restart);
} else {
  refuseDebugger();
  // The work goes on to its end when the sender has gone.
  process.stdout.on("error", ignore);
  void install(home)
    .catch((error: unknown): InstallReply => ({ status: "failed", error: MeshError.from(error) }))
    .then((reply) => {
      const code = reply.status === "failed" ? 1 : 0;
      process.stdout.write(`${LINE_MARK}reply ${JSON.stringify(reply)}\n`, () => process.exit(code));
    });
}
