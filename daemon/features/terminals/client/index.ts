import type { FastifyInstance } from "fastify";
import { MeshError } from "../../../base/errors.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import type { Reply } from "../../../operations.js";
import { route } from "../../../rpc/http-server.js";
import type { Machines } from "../../../rpc/machine-client.js";

const ASK_DEADLINE_MS = 5000;

export function mountSessions(app: FastifyInstance, machines: Machines, directory: Directory): void {
  route(app, "GET /v1/sessions", async ({ query }) => {
    const found: Reply<"GET /v1/sessions"> = { sessions: [], unreachable: [] };
    const drivable = directory.machines().filter(({ id, isLocal }) => isLocal || directory.mayDrive(id));
    await Promise.all(
      drivable.map(async (machine) => {
        try {
          if (!machine.reachable) throw new MeshError("machine_offline", machine.name);
          for (const session of (await machines.call(machine, "GET /v1/terminals", {}, ASK_DEADLINE_MS)).sessions) {
            // A machine cannot list a terminal whose id would send our keystrokes to another.
            const isWanted = query.all === true || (session.isYours && session.kind === "agent");
            if (isWanted && machine.id.startsWith(session.id.slice(0, 12))) {
              found.sessions.push({ ...session, machineId: machine.id, machine: machine.name });
            }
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
