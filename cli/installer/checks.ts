/** What is checked before the daemon is stopped, and the trial of a new build as the daemon. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { within } from "../../daemon/base/async.js";
import { MeshError, messageOf } from "../../daemon/base/errors.js";
import { exactTime } from "../../daemon/base/text.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { ensureDaemon, stopDaemon } from "../../daemon/control.js";
import type { Upgrade } from "../../daemon/features/daemon/restart.js";
import { isBorrowed, OLDEST_NODE } from "../../daemon/platform/node.js";
import { holdsContainer, sharedUnitOf } from "../../daemon/platform/process-info.js";
import { runProgram } from "../../daemon/platform/run-program.js";
import { lockHolder } from "../../daemon/state/lock.js";
import { cliScript, type Program } from "../../daemon/state/stable-path.js";

const RUN_DEADLINE_MS = 15_000;
const CALL_DEADLINE_MS = 15_000;
const POLL_MS = 250;

/** Its CLI starts, and its QUIC engine, which is native code, loads. */
export async function requireRunnable({ node, root }: Program): Promise<void> {
  if (!existsSync(node) || isBorrowed(node)) {
    throw new MeshError("restart_failed", "The Node that mesh runs on is gone, and no other was found.", {
      suggestion: `Nothing was changed. Install Node ${OLDEST_NODE} or later there, and try again.`,
    });
  }
  const script = 'require("module").createRequire(process.argv[1])("@number0/iroh"); require(process.argv[1])';
  // With its own folder for a state folder, it finds no other copy to hand over to.
  const options = { env: { ...process.env, MESH_HOME: root } };
  const result = existsSync(join(root, "dist", "daemon", "main.cjs"))
    ? await runProgram(node, ["-e", script, cliScript(root), "--version"], RUN_DEADLINE_MS, options)
    : { code: 1, stderr: "its daemon is missing" };
  if (result?.code === 0) return;
  const said = result?.stderr.trim() ?? "it did not answer";
  const cause = /^\w*Error\b.*/m.exec(said)?.[0] ?? (said.slice(0, 500) || `it exited with ${result?.code}`);
  throw new MeshError("restart_failed", `The mesh in ${root} does not run: ${cause.replace(/\.$/, "")}.`, {
    suggestion: "Nothing was changed. Build or install that copy again.",
  });
}

/** Throws if whatever started the daemon would end this process too when the daemon stops. */
export function requireSurvival(home: string): void {
  const daemon = lockHolder(home);
  if (daemon === undefined) return;
  const refuse = (what: string, suggestion: string): MeshError =>
    new MeshError("restart_failed", `The daemon is the main process of ${what}, which would end with it.`, {
      suggestion,
    });
  if (holdsContainer(daemon)) throw refuse("its container", "Restart or rebuild the container.");
  const unit = sharedUnitOf(daemon);
  if (unit) throw refuse(unit, `Run there: systemctl restart ${unit}. Or replace that unit with: mesh service install`);
}

/** Replaces the daemon by the new program's, and throws unless that one works. */
export async function runTrial(
  home: string,
  env: NodeJS.ProcessEnv,
  upgrade: Upgrade,
  onStart: () => void,
): Promise<void> {
  const { program, trialMs, steadyMs } = upgrade;
  const client = new DaemonClient(home);
  const needsLink = await isLinked(client).catch(() => true);
  await stopDaemon(home);
  onStart();
  const deadline = performance.now() + trialMs;
  const fail = (what: string): MeshError => new MeshError("upgrade_failed", `The new daemon ${what}.`);
  const isOwn = await ensureDaemon(home, { program, env, deadlineMs: trialMs });
  if (!isOwn) throw fail("could not start, since something else started a daemon first");
  const pid = lockHolder(home);

  const problem = async (): Promise<string | undefined> => {
    if (needsLink && !(await isLinked(client))) return "was not linked to another machine";
    const { exitCode } = await client.call("POST /v1/machines/:machine/exec", { machine: "local", command: "exit 0" });
    return exitCode === 0 ? undefined : "could not run a command";
  };
  for (let hasPassed = false; ; await sleep(hasPassed ? steadyMs : POLL_MS)) {
    const check = problem().then(
      (found) => found ?? "",
      (error: unknown) => `failed (${messageOf(error)})`,
    );
    const found = (await within(CALL_DEADLINE_MS, check)) ?? "did not answer";
    if (pid === undefined || lockHolder(home) !== pid) throw fail("stopped soon after it had started");
    if (!found && hasPassed) return;
    hasPassed = !found;
    if (found && performance.now() > deadline) throw fail(`${found} within ${exactTime(trialMs)}`);
  }
}

async function isLinked(client: DaemonClient): Promise<boolean> {
  const { machines, guests } = await client.call(
    "GET /v1/machines",
    {},
    { signal: AbortSignal.timeout(CALL_DEADLINE_MS) },
  );
  return [...machines.filter(({ isLocal }) => !isLocal), ...guests].some(({ status }) => status === "online");
}
