import type { Gate } from "../../../rpc/gate.js";
import type { Services } from "../../../services/services.js";

export function mountScreenRoutes(gate: Gate, { screen }: Services): void {
  gate.route("GET /v1/screenshot", ({ query, caller }) => screen.take(query, caller));
}
