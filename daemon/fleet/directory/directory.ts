import type { MachineId } from "../../../certs/identity.js";
import type { Network } from "../../net/link.js";
import { pathKind } from "../../net/path.js";
import type { Named } from "../../rpc/caller.js";
import type { AddressBook } from "../../state/address-book.js";
import type { Profile } from "../../state/peer-facts.js";
import { accessOf } from "../membership/access.js";
import { lapsesAt } from "../membership/grants.js";
import type { Trust } from "../membership/trust.js";
import type { Handshake } from "../presence/handshake.js";
import type { Peers } from "../presence/peers.js";
import type { Naming } from "./naming.js";
import type { Guest, Machine } from "./schemas.js";

/** KeyedMutex what a person types into a machine, and describes machines from what is already known. */
export class Directory {
  constructor(
    private readonly trust: Trust,
    private readonly peers: Peers,
    private readonly network: Network,
    private readonly handshake: Handshake,
    private readonly book: AddressBook,
    private readonly naming: Naming,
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
    const profile = this.#profileOf(id);
    const access = accessOf(trust, id);
    const known = this.book.get(id);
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
      status: isLocal || session ? "online" : "offline",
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
        allowedHere: guest.capabilities,
        grantedAt: new Date(guest.since).toISOString(),
        lapsesAt: new Date(lapsesAt(guest)).toISOString(),
      }));
  }

  /** What this side knows of it; the other machine has the last word. */
  mayDrive(id: MachineId): boolean {
    return Boolean(this.trust.host(id) ?? (this.trust.self?.role === "member" && this.trust.fleetPeer(id)));
  }

  warnings(): string[] {
    const clashes = [...this.trust.roster.machines.values()].flatMap(({ name, wantedName }) =>
      wantedName
        ? `Two machines claim the name ${wantedName}; the later is ${name}. Settle it: mesh rename ${name} NEW`
        : [],
    );
    const twins = [this.trust.id, ...this.trust.knownIds()]
      .filter((id) => this.peers.hasDuplicateIdentity(id))
      .map(
        (id) =>
          `Two running machines have the identity of ${this.trust.nameOf(id)}${id === this.trust.id ? " (this machine)" : ""}: ` +
          "one has a copy of the other's state folder. On the copy, run mesh leave --copy for a new identity, then join again.",
      );
    if (this.trust.self) return [...clashes, ...twins];
    const { message, suggestion } = this.trust.removedError();
    return [`${message} ${suggestion}`];
  }

  #profileOf(id: MachineId): Profile | undefined {
    return id === this.trust.id ? this.handshake.profile() : this.book.get(id).profile;
  }
}
