import { MeshError } from "../../base/errors.js";
import type { Gate } from "../../rpc/gate.js";
import type { Fleet } from "../fleet.js";

export function mountPeerRoutes(gate: Gate, fleet: Fleet): void {
  gate.route("POST /peer/hello", ({ caller, body }) => {
    if (!caller.link) throw new MeshError("invalid_argument", "A machine does not greet itself.");
    const reply = fleet.peers.answerHello(caller.link, body);
    if ("refusal" in reply && reply.refusal.code !== "link_lost")
      caller.conclude("refused", { error: reply.refusal.code });
    return reply;
  });
  gate.route("POST /peer/join", ({ caller, body }) => fleet.issuer.admit(caller.id, body));
  gate.route("POST /peer/trust", ({ caller, body }) => fleet.issuer.grant(caller.id, body));
  gate.route("POST /peer/release", ({ caller }) => {
    caller.conclude("ok");
    fleet.admin.release(caller.id);
    return { ok: true };
  });
  gate.route("POST /peer/sync", ({ caller, body }) => fleet.sync.answer(caller.id, body));
  gate.route("POST /peer/locate", ({ body }) => ({ located: fleet.locator.whereAre(body.ids) }));
}
