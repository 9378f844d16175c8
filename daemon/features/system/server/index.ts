import { accessOf } from "../../../fleet/membership/access.js";
import type { Trust } from "../../../fleet/membership/trust.js";
import type { Handshake } from "../../../fleet/presence/handshake.js";
import type { Peers } from "../../../fleet/presence/peers.js";
import type { ResumableStreams } from "../../../net/resume/index.js";
import { canSee } from "../../../rpc/caller.js";
import type { Router } from "../../../rpc/router.js";
import * as api from "../api.js";
import { describeDetached } from "../detached.js";
import { describeSystem, type SystemSources } from "./system.js";

interface Dependencies extends SystemSources {
  trust: Trust;
  handshake: Pick<Handshake, "gpus">;
  peers: Pick<Peers, "announce">;
  streams: Pick<ResumableStreams, "detached">;
}

export function serveSystem(router: Router, deps: Dependencies): void {
  const { trust, gpus, handshake, peers, streams } = deps;
  router.serve(api.measure, async (_input, caller) => ({
    ...(await describeSystem(deps, caller, accessOf(trust, caller.id)?.capabilities ?? [])),
    detachedStreams: describeDetached(
      streams.detached().filter(({ peer }) => canSee(caller, peer)),
      trust,
    ),
  }));

  // The hello lists the cards, so peers are told when they change.
  gpus.on("probed", ({ status, cards }) => {
    const found = cards.map(({ index, model, memoryTotalMiB }) => ({ index, model, memoryTotalMiB }));
    if (status === "failed" || JSON.stringify(found) === JSON.stringify(handshake.gpus)) return;
    handshake.gpus = found;
    void peers.announce();
  });
}
