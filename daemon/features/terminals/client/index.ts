import { MeshError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import type { MachineClient } from "../../../rpc/machine-client.js";
import type { Output } from "../../../rpc/operation.js";
import type { Router } from "../../../rpc/router.js";
import * as api from "../api.js";

interface Dependencies {
  machines: MachineClient;
  directory: Pick<Directory, "machines" | "mayDrive">;
}

export function serveTerminalList(router: Router, { machines, directory }: Dependencies): void {
  router.serve(api.listEverywhere, async ({ all }, caller) => {
    const found: Output<typeof api.listEverywhere> = { sessions: [], unreachable: [] };
    const drivable = directory
      .machines()
      .filter(({ id, isLocal }) => (isLocal || directory.mayDrive(id)) && caller.mayUse(id));
    await Promise.all(
      drivable.map(async (machine) => {
        if (!machine.reachable) {
          found.unreachable.push(machine.name);
          return;
        }
        try {
          for (const session of (
            await machines.call({ ...machine, client: caller.client }, api.list, {}, TIMEOUTS.terminalList)
          ).sessions) {
            const isWanted = all === true || (session.isYours && session.kind === "agent");
            // An id that names another machine is dropped, since it would send our keystrokes there.
            if (isWanted && machine.id.startsWith(session.id.slice(0, 12)))
              found.sessions.push({ ...session, machineId: machine.id, machine: machine.name });
          }
        } catch (error) {
          if (MeshError.from(error).status !== 403) found.unreachable.push(machine.name);
        }
      }),
    );
    found.sessions.sort((a, b) => b.createdAt.localeCompare(a.createdAt));
    return found;
  });
}
