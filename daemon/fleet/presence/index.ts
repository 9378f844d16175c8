import { MeshError } from "../../base/errors.js";
import type { Router } from "../../rpc/router.js";
import * as api from "./api.js";
import type { Locator } from "./locator.js";
import type { Peers } from "./peers.js";
import type { RosterSync } from "./roster-sync.js";
import type { Sightings } from "./sightings.js";

interface Dependencies {
  peers: Pick<Peers, "answerHello">;
  sync: Pick<RosterSync, "answer">;
  locator: Pick<Locator, "addressesOf">;
  sightings: Pick<Sightings, "own">;
}

export function servePresence(router: Router, { peers, sync, locator, sightings }: Dependencies): void {
  router.serve(api.hello, (hello, caller) => {
    if (!caller.link) throw new MeshError("invalid_argument", "A machine cannot send a hello to itself.");
    const reply = peers.answerHello(caller.link, hello);
    if ("refusal" in reply && reply.refusal.code !== "link_lost")
      caller.conclude("refused", { error: reply.refusal.code });
    return reply;
  });
  router.serve(api.sync, (offer, caller) => sync.answer(caller.id, offer));
  router.serve(api.locate, ({ ids }) => ({ located: locator.addressesOf(ids) }));
  router.serve(api.sightings, () => ({ sightings: sightings.own() }));
}
