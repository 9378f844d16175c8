import { MeshError } from "../../base/errors.js";
import { formatAgo } from "../../base/text.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { Link } from "../../net/link.js";
import type { Named } from "../../rpc/caller.js";
import type { Release } from "../../rpc/compatibility.js";
import type { AddressBook } from "../../state/address-book.js";
import { trustEnded } from "../membership/access.js";
import type { Trust } from "../membership/trust.js";
import type { Peers } from "../presence/peers.js";
import type { Directory } from "./directory.js";

/** Finds the link on which to drive another machine, or says why there is none. */
export class Links {
  constructor(
    private readonly trust: Trust,
    private readonly directory: Pick<Directory, "mayDrive">,
    private readonly peers: Pick<Peers, "get">,
    private readonly book: Pick<AddressBook, "get">,
  ) {}

  /** A live link to a machine that this one may drive. Whatever this throws, nothing was sent. */
  async to(machine: Named): Promise<Link> {
    this.#requireDrivable(machine);
    const peer = this.peers.get(machine.id);
    const session = await peer?.reach(TIMEOUTS.reach);
    if (session) return session.link;
    this.#requireDrivable(machine);
    if (peer?.refusal) throw peer.refusal;
    const { lastSeenAt } = this.book.get(machine.id);
    const seen = lastSeenAt
      ? `last seen ${formatAgo(lastSeenAt)} (${new Date(lastSeenAt).toISOString()})`
      : "never seen from here";
    throw new MeshError("machine_offline", `${machine.name} is offline: ${seen}. Nothing was sent to it.`, {
      suggestion: `Check that it is awake and that mesh is up there. For more, run: mesh doctor ${machine.name}`,
    });
  }

  releaseOf({ id }: Named): Release {
    return this.book.get(id).profile ?? { version: "of an unknown version", features: [] };
  }

  #requireDrivable({ id, name }: Named): void {
    if (this.directory.mayDrive(id)) return;
    const ended = this.trust.state.hosts.find((host) => host.id === id)?.ended;
    if (ended) throw trustEnded(ended, name);
    if (this.trust.state.guests.some((guest) => guest.id === id) && !this.trust.fleetPeer(id)) {
      throw new MeshError("not_permitted", `${name} is a guest here, and a connection code works one way only.`, {
        suggestion: "To drive it, ask its owner for a code of theirs.",
      });
    }
    this.trust.requireMember("drive other machines");
    throw new MeshError("machine_unknown", `${name} is no longer in the fleet.`);
  }
}
