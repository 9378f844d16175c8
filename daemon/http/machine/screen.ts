import type { Services } from "../../services/services.js";
import type { Gate } from "../gate.js";

export function mountScreenRoutes(_gate: Gate, _services: Services): void {}
