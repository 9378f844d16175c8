import type { MachineId } from "../../../certs/identity.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import { callOn } from "../../rpc/call.js";
import type { AddressBook } from "../../state/address-book.js";
import type { Trust } from "../membership/trust.js";
import * as api from "./api.js";
import type { Sighting } from "./api.js";
import type { Peers } from "./peers.js";

/** More than one, since a member may itself be cut off from part of the fleet. */
const MEMBERS_ASKED = 3;

/** What members see of the machines that this one keeps no link to. It is only shown, and decides nothing. */
export class Sightings {
  #heard = new Map<MachineId, Sighting>();

  constructor(
    private readonly trust: Trust,
    private readonly peers: Pick<Peers, "get" | "needs" | "fleetSessions">,
    private readonly book: Pick<AddressBook, "get">,
  ) {}

  /** As of the last `refresh`. Undefined if no member answered. */
  of(id: MachineId): Sighting | undefined {
    return this.#heard.get(id);
  }

  /** This machine's answer to another's `refresh`. */
  own(): Sighting[] {
    return this.trust.fleetPeers().map(({ id }) => {
      const { addresses, lastSeenAt, profile } = this.book.get(id);
      const isOnline = this.peers.get(id)?.session !== undefined;
      return { id, isOnline, addresses, lastSeenAt, profile: profile && { ...profile, features: [] } };
    });
  }

  /** Asks nobody on a machine that links to all. */
  async refresh(): Promise<void> {
    const { trust, peers, book } = this;
    if (trust.fleetPeers().every(({ id }) => peers.needs(id))) return;
    const members = peers
      .fleetSessions()
      .filter(({ link, heartbeat }) => trust.fleetPeer(link.peer)?.role === "member" && !heartbeat.isSuspect)
      .filter(({ link }) => book.get(link.peer).profile?.features.includes(api.FEWER_LINKS));
    const answers = await Promise.allSettled(
      members
        .slice(0, MEMBERS_ASKED)
        .map(async ({ link }) => callOn(await link.open(), api.sightings, {}, TIMEOUTS.sightings)),
    );
    const all = answers.flatMap((answer) => (answer.status === "fulfilled" ? answer.value.sightings : []));
    // The last entry for a machine wins.
    all.sort((a, b) => Number(a.isOnline) - Number(b.isOnline) || (a.lastSeenAt ?? 0) - (b.lastSeenAt ?? 0));
    this.#heard = new Map(all.map((sighting) => [sighting.id, sighting]));
  }
}
