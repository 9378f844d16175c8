import type { Fleet } from "../../fleet/fleet.js";
import type { Services } from "../../services/services.js";
import type { Gate } from "../gate.js";
import { mountAgentRoutes } from "./agents.js";
import { mountExecRoutes } from "./exec.js";
import { mountFileRoutes } from "./files.js";
import { mountForwardRoutes } from "./forwards.js";
import { mountJobRoutes } from "./jobs.js";
import { mountPeerRoutes } from "./peer.js";
import { mountScreenRoutes } from "./screen.js";
import { mountSystemRoutes } from "./system.js";
import { mountTerminalRoutes } from "./terminals.js";
import { mountTransferRoutes } from "./transfers.js";

/** All that a peer can reach. */
export function mountMachineApi(gate: Gate, fleet: Fleet, services: Services): void {
  mountPeerRoutes(gate, fleet);
  mountExecRoutes(gate, services);
  mountTerminalRoutes(gate, services, fleet.trust);
  mountJobRoutes(gate, services);
  mountFileRoutes(gate, services);
  mountTransferRoutes(gate, services);
  mountForwardRoutes(gate, services);
  mountScreenRoutes(gate, services);
  mountAgentRoutes(gate, services);
  mountSystemRoutes(gate, services, fleet.trust);
}
