import { mountAgentRoutes } from "../../features/agents/server/index.js";
import { mountExecRoutes } from "../../features/exec/server/index.js";
import { mountFileRoutes } from "../../features/files/server/index.js";
import { mountForwardRoutes } from "../../features/forwards/server/index.js";
import { mountJobRoutes } from "../../features/jobs/server/index.js";
import { mountScreenRoutes } from "../../features/screen/server/index.js";
import { mountSystemRoutes } from "../../features/system/server/index.js";
import { mountTerminalRoutes } from "../../features/terminals/server/index.js";
import { mountTransferRoutes } from "../../features/transfers/server/index.js";
import type { Fleet } from "../../fleet/fleet.js";
import { mountPeerRoutes } from "../../fleet/presence/index.js";
import type { Gate } from "../../rpc/gate.js";
import type { Services } from "../../services/services.js";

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
