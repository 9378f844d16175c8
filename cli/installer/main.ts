/**
 * installer.cjs, which needs no other file. With a state folder for an argument it installs the build that was unpacked
 * beside it, and with a pid as well it starts a guard for the time that the build takes to arrive. With no argument it is
 * the restarter or a guard, and gets its plan as a supervisor does.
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
import { guardArrival, startUpgrade } from "./upgrade.js";

const [, script = "", home, receiver] = process.argv;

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
  const { guard, receiver } = plan;
  if (!guard && !receiver) await restarter.prepare();
  const work = receiver ? restarter.guardArrival(receiver) : guard ? restarter.guard(guard) : restarter.run();
  void work.finally(() => process.exit());
}

function reply(message: InstallReply): void {
  const code = message.status === "failed" ? 1 : 0;
  process.stdout.write(`${LINE_MARK}reply ${JSON.stringify(message)}\n`, () => process.exit(code));
}

if (home === undefined) {
  void runSupervisor(restart);
} else {
  refuseDebugger();
  // The work goes on to its end when the sender has gone.
  process.stdout.on("error", ignore);
  const work = receiver
    ? guardArrival(home, script, Number(receiver)).then(() => process.exit())
    : install(home).then(reply);
  work.catch((error: unknown) => reply({ status: "failed", error: MeshError.from(error) }));
}
