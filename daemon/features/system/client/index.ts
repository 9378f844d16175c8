import type { FastifyInstance } from "fastify";
import { ignore } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { isPassing } from "../../../base/retry.js";
import type { Named } from "../../../fleet/directory/directory.js";
import type { Fleet } from "../../../fleet/fleet.js";
import { route } from "../../../rpc/http-server.js";
import type { Machines } from "../../../rpc/machine-client.js";
import type { System } from "../api.js";

const DEADLINE_MS = 5000;

export function mountStatus(app: FastifyInstance, machines: Machines, { directory, book, peers, trust }: Fleet): void {
  async function measure(machine: Named): Promise<{ system: System; at: number }> {
    const measured = { system: await machines.call(machine, "GET /v1/system", {}, DEADLINE_MS), at: Date.now() };
    if (trust.isKnown(machine.id)) book.update(machine.id, { measured });
    return measured;
  }

  // Once, so that there is something to show when a machine is first asked about while it is offline.
  peers.on("session", ({ link: { peer: id } }) => {
    const first = (): unknown =>
      directory.mayDrive(id) && peers.get(id)?.session && measure({ id, name: trust.nameOf(id) }).catch(ignore);
    if (!book.get(id).measured) setTimeout(first, 100);
  });

  route(app, "GET /v1/machines/:machine/status", async ({ params }) => {
    const machine = machines.resolve(params.machine);
    const now = await measure(machine).catch((error: unknown) =>
      isPassing(error) ? undefined : Promise.reject(MeshError.from(error)),
    );
    const measured = now ?? book.get(machine.id).measured;
    const measuredAt = measured ? new Date(measured.at).toISOString() : null;
    return {
      ...directory.describe(machine),
      gpus: undefined,
      ...measured?.system,
      lastKnown: now === undefined,
      measuredAt,
    };
  });
}
