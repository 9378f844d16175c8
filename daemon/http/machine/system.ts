import { accessOf } from "../../fleet/access.js";
import type { Trust } from "../../fleet/trust.js";
import type { Services } from "../../services/services.js";
import { describeSystem } from "../../services/system.js";
import type { Gate } from "../gate.js";

export function mountSystemRoutes(gate: Gate, services: Services, trust: Trust): void {
  gate.route("GET /v1/system", ({ caller }) =>
    describeSystem(services, caller, accessOf(trust, caller.id)?.capabilities ?? []),
  );
}
