import type { FastifyInstance } from "fastify";
import type { Fleet } from "../../../fleet/fleet.js";
import { route } from "../../../rpc/http-server.js";

export function mountFleet(app: FastifyInstance, fleet: Fleet): void {
  const { directory, admin, issuer, redeemer } = fleet;
  // Joining and leaving wait on the network between their check and their write, so they take turns.
  let turn: Promise<unknown> = Promise.resolve();
  const inTurn = <T>(work: () => Promise<T>): Promise<T> => (turn = turn.then(work, work));

  route(app, "GET /v1/machines", () => ({
    machines: directory.machines(),
    guests: directory.guests(),
    warnings: fleet.warnings(),
  }));
  route(app, "GET /v1/machines/:machine", ({ params }) => directory.describe(directory.resolve(params.machine)));
  route(app, "PATCH /v1/machines/:machine", ({ params, body }) =>
    admin.rename(directory.resolve(params.machine), body.name),
  );
  route(app, "DELETE /v1/machines/:machine", ({ params, query }) =>
    admin.remove(directory.resolve(params.machine), query),
  );
  route(app, "PATCH /v1/access/:machine", ({ params, body }) =>
    admin.setAccess(directory.resolve(params.machine), body),
  );
  route(app, "POST /v1/leave", ({ body }) => inTurn(() => admin.leave(body.copy ?? false)));

  route(app, "POST /v1/invites", ({ body }) => issuer.invite(body));
  route(app, "POST /v1/join", ({ body }) => inTurn(() => redeemer.join(body.code)));
  route(app, "POST /v1/codes", ({ body }) => issuer.connectionCode(body));
  route(app, "GET /v1/codes", () => ({ codes: issuer.list() }));
  route(app, "POST /v1/codes/cancel", ({ body }) => ({ cancelled: issuer.cancel(body.code) }));
  route(app, "POST /v1/trust", ({ body }) => inTurn(() => redeemer.trust(body.code)));
}
