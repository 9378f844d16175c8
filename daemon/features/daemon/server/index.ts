import { randomUUID } from "node:crypto";
import { VERSION } from "../../../base/version.js";
import type { Trust } from "../../../fleet/membership/trust.js";
import type { Network } from "../../../net/link.js";
import { openApiDocument } from "../../../rpc/openapi.js";
import type { Operation } from "../../../rpc/operation.js";
import type { Router } from "../../../rpc/router.js";
import { thisProgram } from "../../../state/stable-path.js";
import * as api from "../api.js";
import { startRestarter } from "../restart.js";

interface Dependencies {
  home: string;
  operations: readonly Operation[];
  trust: Pick<Trust, "id" | "name" | "self" | "fleetPeers">;
  network: Pick<Network, "port" | "openStreams" | "relays" | "isFallingBack">;
  warnings: () => string[];
  requestStop: () => void;
}

export function serveDaemon(router: Router, deps: Dependencies): void {
  const { home, operations, trust, network, warnings, requestStop } = deps;
  const instanceId = randomUUID();

  router.serve(api.health, () => ({ ok: true }));
  router.serve(api.openApi, () => openApiDocument(operations));
  router.serve(api.status, () => ({
    id: trust.id,
    name: trust.name,
    role: trust.self?.role ?? ("removed" as const),
    version: VERSION,
    pid: process.pid,
    home,
    program: thisProgram().root,
    port: network.port,
    fleetSize: trust.fleetPeers().length + 1,
    openStreams: network.openStreams,
    usesPublicRelays: network.relays.usePublic || network.isFallingBack,
    warnings: warnings(),
  }));
  router.serve(api.instance, () => ({ instanceId, version: VERSION, home, node: thisProgram().node }));
  router.serve(api.restart, async (input) => {
    if (input.instanceId !== instanceId) return { restarting: false };
    await startRestarter({ home, env: { ...process.env }, program: thisProgram() });
    return { restarting: true };
  });
  router.serve(api.stop, () => {
    // The reply is written first.
    setImmediate(requestStop);
    return { ok: true };
  });
}
