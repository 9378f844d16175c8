import type { Services } from "../../services/services.js";
import type { Gate } from "../gate.js";

export function mountScreenRoutes(gate: Gate, { screen }: Services): void {
  gate.route("GET /v1/screenshot", ({ query, caller }) => screen.take(query, caller));
}
