import { ignore } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { isTransient } from "../../../base/retry.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import type { Trust } from "../../../fleet/membership/trust.js";
import type { Peers } from "../../../fleet/presence/peers.js";
import type { ResumableStreams } from "../../../net/resume/index.js";
import type { Named } from "../../../rpc/caller.js";
import type { MachineClient } from "../../../rpc/machine-client.js";
import type { Router } from "../../../rpc/router.js";
import type { AddressBook } from "../../../state/address-book.js";
import type { DetachedStream, System } from "../api.js";
import * as api from "../api.js";
import { describeDetached } from "../detached.js";

interface Dependencies {
  machines: MachineClient;
  trust: Pick<Trust, "isKnown" | "nameOf">;
  peers: Pick<Peers, "on" | "get">;
  directory: Pick<Directory, "mayDrive" | "describe">;
  book: Pick<AddressBook, "get" | "update">;
  streams: Pick<ResumableStreams, "detached">;
}

export function serveStatus(router: Router, { machines, trust, peers, directory, book, streams }: Dependencies): void {
  async function measure(machine: Named): Promise<{ system: System; at: number; detached: DetachedStream[] }> {
    const { detachedStreams: detached = [], ...system } = await machines.call(
      machine,
      api.measure,
      {},
      TIMEOUTS.status,
    );
    const measured = { system, at: Date.now() };
    if (trust.isKnown(machine.id)) book.update(machine.id, { measured });
    return { ...measured, detached };
  }

  // Once, so that there is something to show when a machine is first asked about while it is offline.
  peers.on("session", ({ link: { peer: id } }) => {
    const first = (): void => {
      if (directory.mayDrive(id) && peers.get(id)?.session) measure({ id, name: trust.nameOf(id) }).catch(ignore);
    };
    if (!book.get(id).measured) setTimeout(first, 100);
  });

  function waitingFor({ id }: Named): DetachedStream[] {
    return describeDetached(
      streams.detached().filter(({ peer }) => peer === id),
      trust,
    );
  }

  router.serve(api.waiting, ({ machine }, caller) => ({
    detachedStreams: waitingFor(machines.resolve(machine, caller)),
  }));
  router.serve(api.status, async (request, caller) => {
    const machine = machines.resolve(request.machine, caller);
    const now = await measure(machine).catch((error: unknown) =>
      isTransient(error) ? undefined : Promise.reject(MeshError.from(error)),
    );
    const measured = now ?? book.get(machine.id).measured;
    const measuredAt = measured ? new Date(measured.at).toISOString() : null;
    const detached = now?.detached ?? waitingFor(machine);
    const detachedStreams = detached.filter(({ machineId }) => !caller.isScoped || caller.mayUse(machineId));
    return {
      ...directory.describe(machine),
      gpus: undefined,
      ...measured?.system,
      lastKnown: !now,
      measuredAt,
      detachedStreams,
    };
  });
}
