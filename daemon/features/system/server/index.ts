import { accessOf } from "../../../fleet/membership/access.js";
import type { Trust } from "../../../fleet/membership/trust.js";
import type { Gate } from "../../../rpc/gate.js";
import type { Services } from "../../../services/services.js";
import { describeSystem } from "./system.js";

export function mountSystemRoutes(gate: Gate, services: Services, trust: Trust): void {
  gate.route("GET /v1/system", ({ caller }) =>
    describeSystem(services, caller, accessOf(trust, caller.id)?.capabilities ?? []),
  );
}
