import type { FastifyInstance } from "fastify";
import type { Fleet } from "../../../fleet/fleet.js";
import { route } from "../../../rpc/http-server.js";
import type { Services } from "../../../services/services.js";

export function mountScreenSwitch(app: FastifyInstance, { screen }: Services, fleet: Fleet): void {
  route(app, "POST /v1/screen/on", async ({ body }) => {
    const sharedUntil = screen.sharing.start(body.desktop);
    fleet.audit.record(fleet.trust, "screen.on", "ok", { sharedUntil });
    return { sharedUntil, problem: (await screen.problem()) ?? null };
  });
  route(app, "POST /v1/screen/off", async () => {
    screen.sharing.stop();
    fleet.audit.record(fleet.trust, "screen.off", "ok");
    return { sharedUntil: null, problem: (await screen.problem()) ?? null };
  });
}
