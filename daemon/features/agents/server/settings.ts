import type { FastifyInstance } from "fastify";
import type { Fleet } from "../../../fleet/fleet.js";
import { route } from "../../../rpc/http-server.js";
import type { Services } from "../../../services/services.js";

/** The owner's side of helper agents, which no peer can reach. */
export function mountAgentSettings(app: FastifyInstance, { agents }: Services, fleet: Fleet): void {
  route(app, "GET /v1/agent-settings", async () => ({ ...(await agents.load()).policy.describe(), stopped: [] }));
  route(app, "PATCH /v1/agent-settings", async ({ body }) => {
    const { policy, helpers } = await agents.load();
    await policy.change(body);
    // A provider's arguments may hold a secret.
    const providers = body.providers && Object.keys(body.providers).join();
    fleet.audit.record(fleet.trust, "agent.settings", "ok", { ...body, providers });
    const stopped = await helpers.closeUnless(
      (record) => policy.permits(record),
      "The machine's owner no longer allows it.",
    );
    return { ...policy.describe(), stopped };
  });
}
