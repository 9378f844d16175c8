import type { KeyedMutex } from "../../../base/keyed-mutex.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import type { Sightings } from "../../../fleet/presence/sightings.js";
import type { MachineClient } from "../../../rpc/machine-client.js";
import type { Router } from "../../../rpc/router.js";
import * as api from "../api.js";
import { Admin, type AdminDependencies } from "./admin.js";
import { select } from "./selection.js";
import { changeTags } from "./tagging.js";

interface Dependencies extends AdminDependencies {
  directory: Pick<Directory, "resolve" | "describe" | "machines" | "guests">;
  machines: MachineClient;
  sightings: Pick<Sightings, "refresh">;
  membership: KeyedMutex;
  warnings: () => string[];
}

export function serveMachines(router: Router, deps: Dependencies): void {
  const { directory, membership, sightings, warnings } = deps;
  const admin = new Admin(deps);

  router.serve(api.list, async (_input, caller) => {
    await sightings.refresh();
    return {
      machines: directory.machines().filter(({ id }) => caller.mayUse(id)),
      guests: directory.guests().filter(({ id }) => caller.mayUse(id)),
      // A warning may name any machine.
      warnings: caller.isScoped ? [] : warnings(),
    };
  });
  router.serve(api.get, async (request, caller) => {
    const machine = deps.machines.resolve(request.machine, caller);
    // A client goes on with the id alone, so a user that it named is checked now.
    if (machine.user !== undefined) await deps.machines.connect(machine);
    await sightings.refresh();
    return directory.describe(machine);
  });
  router.serve(api.select, ({ machines }, caller) => select(machines, caller, deps));
  router.serve(api.setTags, ({ machine, ...change }) => changeTags(directory.resolve(machine), change, deps));
  router.serve(api.rename, ({ machine, name }) => admin.rename(directory.resolve(machine), name));
  router.serve(api.remove, (request) => admin.remove(directory.resolve(request.machine), request));
  router.serve(api.setAccess, ({ machine, ...change }) => admin.setAccess(directory.resolve(machine), change));
  router.serve(api.leave, ({ copy = false }) => membership.run("self", () => admin.leave(copy)));
}
