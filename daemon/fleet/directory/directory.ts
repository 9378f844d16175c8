import type { MachineId } from "../../../certs/identity.js";
import { MeshError } from "../../base/errors.js";
import { formatAgo } from "../../base/text.js";
import type { Link, Network } from "../../net/link.js";
import { pathKind } from "../../net/path.js";
import type { Named } from "../../rpc/caller.js";
import type { Release } from "../../rpc/compatibility.js";
import type { AddressBook } from "../../state/address-book.js";
import { accessOf, trustEnded } from "../membership/access.js";
import { boundsOf, capabilitiesOf } from "../membership/confinement.js";
import { lapsesAt } from "../membership/grants.js";
import type { Trust } from "../membership/trust.js";
import type { Handshake } from "../presence/handshake.js";
import type { Peers } from "../presence/peers.js";
import type { Sightings } from "../presence/sightings.js";
import type { Naming } from "./naming.js";
import type { Guest, Machine } from "./schemas.js";

/** Resolves names to machines, describes machines from what is already known, and finds the link to one. */
export class Directory {
  constructor(
    private readonly trust: Trust,
    private readonly peers: Peers,
    private readonly network: Network,
    private readonly handshake: Handshake,
    private readonly book: AddressBook,
    private readonly naming: Naming,
    private readonly sightings: Pick<Sightings, "of">,
  ) {}

  resolve(typed: string): Named {
    return this.naming.resolve(typed);
  }

  machines(): Machine[] {
    const others = [...this.trust.fleetPeers(), ...this.naming.temporaries().filter(({ id }) => this.trust.host(id))];
    others.sort((a, b) => a.name.localeCompare(b.name));
    return [{ id: this.trust.id, name: this.trust.name }, ...others].map((machine) => this.describe(machine));
  }

  describe({ id, name }: Named): Machine {
    const { trust } = this;
    const isLocal = id === trust.id;
    const entry = isLocal ? trust.self : trust.fleetPeer(id);
    const session = this.peers.get(id)?.session;
    const route = session?.link.route();
    const isFirstHand = isLocal || session !== undefined || this.peers.needs(id);
    const sighting = isFirstHand ? undefined : this.sightings.of(id);
    const known = sighting ?? this.book.get(id);
    const profile = isLocal ? this.handshake.profile() : known.profile;
    const access = accessOf(trust, id);
    const lastSeenAt = isLocal ? Date.now() : known.lastSeenAt;
    const rttMs = isLocal ? 0 : session?.heartbeat.rttMs;
    return {
      id,
      name,
      wantedName: entry?.wantedName ?? null,
      hostname: profile?.hostname ?? null,
      platform: profile?.platform ?? null,
      arch: profile?.arch ?? null,
      version: profile?.version ?? null,
      role: entry?.role ?? (isLocal ? "member" : "temporary"),
      ephemeral: entry?.ephemeral !== undefined,
      tags: entry?.tags ?? [],
      status: isLocal || session || sighting?.isOnline ? "online" : isFirstHand || sighting ? "offline" : "unknown",
      reachable: isLocal || (session !== undefined && this.mayDrive(id)),
      isLocal,
      temporary: !isLocal && !entry,
      blocked: access?.blocked ?? false,
      allowedHere: [...(access?.capabilities ?? [])],
      path: isLocal ? "local" : route ? pathKind(route) : null,
      rttMs: rttMs === undefined ? null : Math.round(rttMs * 10) / 10,
      lastSeenAt: lastSeenAt ? new Date(lastSeenAt).toISOString() : null,
      addresses: isLocal ? this.network.ownAddresses().addresses : known.addresses,
      gpus: profile?.gpus ?? [],
    };
  }

  guests(): Guest[] {
    return this.trust.state.guests
      .filter((guest) => !guest.ended)
      .map((guest) => ({
        id: guest.id,
        name: this.trust.fleetPeer(guest.id)?.name ?? this.naming.shownName(guest),
        status: this.peers.get(guest.id)?.session ? "online" : "offline",
        blocked: guest.blocked,
        allowedHere: capabilitiesOf(guest),
        ...boundsOf(guest),
        grantedAt: new Date(guest.since).toISOString(),
        lapsesAt: new Date(lapsesAt(guest)).toISOString(),
      }));
  }

  /** This machine's own view. The other machine makes the final decision. */
  mayDrive(id: MachineId): boolean {
    return Boolean(this.trust.host(id) ?? (this.trust.self?.role === "member" && this.trust.fleetPeer(id)));
  }

  warnings(): string[] {
    const conflicts = [...this.trust.roster.machines.values()].flatMap(({ name, wantedName }) =>
      wantedName
        ? `Two machines claim the name ${wantedName}; the later is ${name}. Settle it: mesh rename ${name} NEW`
        : [],
    );
    const duplicates = [this.trust.id, ...this.trust.knownIds()].filter((id) => this.peers.hasDuplicateIdentity(id));
    const copies = duplicates.map(
      (id) =>
        `Two running machines have the identity of ${this.trust.nameOf(id)}${id === this.trust.id ? " (this machine)" : ""}: ` +
        "one has a copy of the other's state folder. On the copy, run mesh leave --copy for a new identity, then join again.",
    );
    if (this.trust.self) return [...conflicts, ...copies];
    const { message, suggestion } = this.trust.removedError();
    return [`${message} ${suggestion}`];
  }

  /** A live link to a machine that this one may drive. If it throws, nothing was sent. */
  async linkTo(machine: Named): Promise<Link> {
    this.#requireDrivable(machine);
    const peer = this.peers.get(machine.id);
    const session = await this.peers.reach(machine.id);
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
    if (this.mayDrive(id)) return;
    const ended = this.trust.state.hosts.find((host) => host.id === id)?.ended;
    if (ended) throw trustEnded(ended, name);
    if (this.trust.state.guests.some((guest) => guest.id === id) && !this.trust.fleetPeer(id)) {
      throw new MeshError("not_permitted", `${name} is a guest here, and a connection code works one way only.`, {
        suggestion: "To drive it, ask its owner for a code of theirs.",
      });
    }
    if (this.trust.self?.role !== "member") this.trust.requireMember("drive other machines");
    throw new MeshError("machine_unknown", `${name} is no longer in the fleet.`);
  }
}
