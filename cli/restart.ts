import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../daemon/base/async.js";
import { MeshError } from "../daemon/base/errors.js";
import { exactTime } from "../daemon/base/text.js";
import { TIMEOUTS } from "../daemon/base/timeouts.js";
import type { DaemonClient } from "../daemon/client/client.js";
import { onEach, type MachineResult, type Selected } from "../daemon/client/many.js";
import { ensureDaemon, updateCurrent } from "../daemon/control.js";
import { restartFromOutside } from "../daemon/features/daemon/restart.js";

const POLL_MS = 200;

export interface Restarted {
  version: string;
}

/** This machine goes last, since the others are reached through it. */
export async function restartMachines(client: DaemonClient, machines: Selected[]): Promise<MachineResult<Restarted>[]> {
  const { id: ownId } = await client.call("GET /v1/daemon", {});
  const others = machines.filter(({ id }) => id !== ownId);
  const own = machines.filter(({ id }) => id === ownId);
  return [
    ...(await onEach(others, (machine) => restartPeer(client, machine))),
    ...(await onEach(own, () => restartLocal(client))),
  ];
}

/** Starts the daemon if none is running. */
export async function restartLocal(client: DaemonClient): Promise<Restarted & { machine: string }> {
  await restartFromOutside(client.home);
  // If the restarter could not start it, this shows why.
  if (await ensureDaemon(client.home)) updateCurrent(client.home);
  const { name, version } = await client.call("GET /v1/daemon", {});
  return { machine: name, version };
}

async function restartPeer(client: DaemonClient, { name, destination: machine }: Selected): Promise<Restarted> {
  const before = await client.call("GET /v1/instance", {}, { machine }).catch((error: unknown) => {
    if (!MeshError.from(error).is("version_mismatch")) throw error;
    throw new MeshError("version_mismatch", `The mesh on ${name} is too old to be restarted from here.`, {
      suggestion: `This upgrades and restarts it: mesh upgrade ${name}`,
    });
  });
  await client.call("POST /v1/restart", { instanceId: before.instanceId }, { machine }).catch((error: unknown) => {
    // The restart may have overtaken its own answer.
    if (!MeshError.from(error).is("link_lost", "daemon_stopping")) throw error;
  });
  for (const signal = AbortSignal.timeout(TIMEOUTS.restart); !signal.aborted; await sleep(POLL_MS)) {
    const now = await client.call("GET /v1/instance", {}, { machine, signal }).catch(ignore);
    if (now && now.instanceId !== before.instanceId) return { version: now.version };
  }
  throw new MeshError(
    "restart_failed",
    `${name} was asked to restart, and was not seen back within ${exactTime(TIMEOUTS.restart)}.`,
    {
      suggestion: `It may still return. Check with: mesh doctor ${name}`,
    },
  );
}
