import type { FastifyInstance } from "fastify";
import type { Fleet } from "../../../fleet/fleet.js";
import type { LoginEnvironment } from "../../../platform/login-env.js";
import { route } from "../../../rpc/http-server.js";
import { examine } from "../../doctor/server/index.js";

export function mountNetwork(app: FastifyInstance, home: string, fleet: Fleet, login: LoginEnvironment): void {
  const { relayHost, directory } = fleet;
  route(app, "GET /v1/relay", () => relayHost.status());
  route(app, "POST /v1/relay/enable", ({ body }) => relayHost.enable(body));
  route(app, "POST /v1/relay/disable", ({ body }) => relayHost.disable(directory.resolve(body.machine ?? "local")));
  route(app, "POST /v1/relay/use", ({ body }) => relayHost.use(directory.resolve(body.machine)));
  route(app, "GET /v1/doctor", ({ query }) =>
    examine(home, fleet, login, query.machine ? directory.resolve(query.machine) : undefined),
  );
}
