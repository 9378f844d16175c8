/** The target's part of `mesh add`. It runs under ssh. */
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { MeshError, messageOf } from "../../daemon/base/errors.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { ensureDaemon, stopDaemon } from "../../daemon/control.js";
import { configPath } from "../../daemon/state/config.js";
import { lockHolder } from "../../daemon/state/lock.js";
import { replaceJson } from "../../daemon/state/replace.js";
import { appFolder, currentRoot, setCurrent } from "../../daemon/state/stable-path.js";
import { Service } from "../service/service.js";
import { placeBuild, removeUnused } from "./builds.js";
import { requireRunnable } from "./checks.js";
import { linkCommand } from "./follow.js";
import type { AddTask, InstallReply, InstallRequest } from "./protocol.js";
import { runningDaemon } from "./running-daemon.js";

export async function joinFleet(
  home: string,
  incoming: string,
  request: InstallRequest,
  task: AddTask,
): Promise<InstallReply> {
  const client = new DaemonClient(home);
  const hasSentNode = existsSync(join(incoming, "node"));
  // This may take minutes, so what the state folder holds is judged afterwards.
  const program = await placeBuild(home, incoming, request);
  const isBlank = stateIn(home).length === 0;
  const wasRunning = lockHolder(home) !== undefined;
  const isNew = !existsSync(join(home, "trust.json"));
  // A fleet that keeps off the public relays does not expect its new machine to use them.
  const setsRelay = isNew && task.relay !== "auto" && !existsSync(configPath(home));
  const inUse = wasRunning ? [(await runningDaemon(home)).program.root] : [];
  let wasInFleet: boolean;
  try {
    await requireRunnable(program);
    if (setsRelay) replaceJson(configPath(home), { relay: task.relay });
    await ensureDaemon(home, { name: task.name, program });
    wasInFleet = task.fleet.includes((await client.call("GET /v1/daemon", {})).id);
    if (!wasInFleet) await client.call("POST /v1/join", { code: task.code });
  } catch (error) {
    if (!wasRunning) await stopDaemon(home);
    if (setsRelay) rmSync(configPath(home), { force: true });
    for (const path of isBlank ? stateIn(home) : []) rmSync(path, { recursive: true, force: true });
    if (hasSentNode) rmSync(program.node);
    removeUnused(home, inUse);
    throw error;
  }

  const { id, name, version } = await client.call("GET /v1/daemon", {});
  const warnings: string[] = [];
  if (task.name !== undefined && !isNew && task.name !== name)
    warnings.push(`It keeps the name that it had. To change it: mesh rename ${name} ${task.name}`);
  if (wasRunning && version !== request.version)
    warnings.push(`It was already running mesh ${version}. To change that: mesh upgrade ${name}`);
  // A daemon that was running is changed only by an upgrade, which can go back.
  const running = await runningDaemon(home);
  if (!wasRunning || currentRoot(home) === undefined) setCurrent(home, { ...running.program, node: program.node });
  removeUnused(home, inUse);
  // The service takes its settings from this process.
  for (const [variable, value] of Object.entries(running.env))
    if (variable.startsWith("MESH_")) process.env[variable] = value;
  linkCommand(home);
  const service = task.hasService && (await installService(home, warnings));
  return { status: "added", machineId: id, wasInFleet, service, warnings };
}

/** All that is in the state folder, except the builds. */
function stateIn(home: string): string[] {
  const paths = readdirSync(home).map((name) => join(home, name));
  return paths.filter((path) => path !== appFolder(home));
}

/** The machine has joined by now, and works without a service until its next reboot. */
async function installService(home: string, warnings: string[]): Promise<boolean> {
  try {
    const service = new Service(home);
    const { enabled, notes } = service.runsDaemon() ? service.status() : await service.install({ isUnattended: true });
    if (!enabled) warnings.push("It will not start mesh after a reboot.");
    warnings.push(...notes);
    return enabled;
  } catch (error) {
    warnings.push(`Its login service was not installed: ${messageOf(error)} ${MeshError.from(error).suggestion}`);
    return false;
  }
}
