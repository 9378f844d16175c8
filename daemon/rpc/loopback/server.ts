import { randomBytes } from "node:crypto";
import type { AddressInfo } from "node:net";
import type { FastifyInstance } from "fastify";
import { errnoOf, MeshError, messageOf } from "../../base/errors.js";
import { VERSION } from "../../base/version.js";
import { mountAgentSettings } from "../../features/agents/server/settings.js";
import { mountAudit } from "../../features/audit/server/index.js";
import { mountExec } from "../../features/exec/client/index.js";
import { mountForwards } from "../../features/forwards/client/index.js";
import { mountFleet } from "../../features/machines/server/index.js";
import { mountNetwork } from "../../features/relay/server/index.js";
import { mountScreenSwitch } from "../../features/screen/server/switch.js";
import { mountStatus } from "../../features/system/client/index.js";
import { mountSessions } from "../../features/terminals/client/index.js";
import { mountTransfers } from "../../features/transfers/client/index.js";
import type { Fleet } from "../../fleet/fleet.js";
import type { Services } from "../../services/services.js";
import type { Gate } from "../gate.js";
import { createApp, route } from "../http-server.js";
import { Machines } from "../machine-client.js";
import { openApiDocument } from "../openapi.js";
import { checkLocalCaller } from "./guard.js";
import { lingerOverUnreadBodies } from "./linger.js";
import { mountProxy } from "./proxy.js";
import { suggestMethod } from "./wrong-method.js";

const DEFAULT_API_PORT = 8780;
const BODY_LIMIT = 32 * 1024 * 1024;

/** The loopback API. */
export class LocalServer {
  readonly token = randomBytes(32).toString("base64url");
  readonly app: FastifyInstance;

  constructor(home: string, fleet: Fleet, gate: Gate, services: Services, requestStop: () => void) {
    const app = (this.app = createApp(fleet.log, BODY_LIMIT, suggestMethod));
    lingerOverUnreadBodies(app.server);
    app.server.prependListener("request", (_request, response) =>
      response.setHeader("x-content-type-options", "nosniff"),
    );
    const machines = new Machines(fleet, gate);
    app.addHook("onRequest", (request, _reply, done) => done(checkLocalCaller(request, this.token)));

    route(app, "GET /v1/health", () => ({ ok: true }));
    route(app, "GET /v1/openapi.json", () => openApiDocument());
    route(app, "GET /v1/daemon", () => ({
      id: fleet.trust.id,
      name: fleet.trust.name,
      role: fleet.trust.self?.role ?? ("removed" as const),
      version: VERSION,
      pid: process.pid,
      home,
      port: fleet.network.port,
      fleetSize: fleet.trust.fellows().length + 1,
      openStreams: fleet.network.openStreams,
      usesPublicRelays: fleet.network.relays.usePublic,
      warnings: fleet.warnings(),
    }));
    route(app, "POST /v1/daemon/stop", ({ reply }) => {
      reply.raw.once("close", requestStop);
      return { ok: true };
    });
    mountFleet(app, fleet);
    mountAudit(app, fleet);
    mountNetwork(app, home, fleet, services.launcher.login);
    mountExec(app, machines);
    mountSessions(app, machines, fleet.directory);
    mountTransfers(app, machines, fleet.directory);
    mountForwards(app, machines, fleet, services);
    mountScreenSwitch(app, services, fleet);
    mountAgentSettings(app, services, fleet);
    mountStatus(app, machines, fleet);
    mountProxy(app, machines);
  }

  get port(): number {
    return (this.app.server.address() as AddressInfo).port;
  }

  /** A port that was asked for must be had; the default gives way. */
  async listen(setting: number | undefined): Promise<void> {
    const listenOn = (port: number): Promise<unknown> => this.app.listen({ host: "127.0.0.1", port });
    try {
      await listenOn(setting ?? DEFAULT_API_PORT);
    } catch (error) {
      if (!["EADDRINUSE", "EACCES"].includes(errnoOf(error) ?? "")) throw error;
      if (setting === undefined) return void (await listenOn(0));
      throw new MeshError("port_in_use", `Cannot serve the API on port ${setting}: ${messageOf(error)}.`, {
        suggestion: "Free that port, or set MESH_API_PORT to another (0 picks a free one).",
      });
    }
  }
}
