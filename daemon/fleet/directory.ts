import type { MachineId } from "../../certs/identity.js";
import { foldName, freeName } from "../../certs/roster.js";
import { MeshError } from "../api/errors.js";
import type { Guest, Machine } from "../api/routes/machines.js";
import type { Profile } from "../api/routes/peer.js";
import type { Network } from "../net/network.js";
import { pathKind } from "../net/path.js";
import type { AddressBook } from "../state/address-book.js";
import type { Temporary } from "../state/trust-file.js";
import { accessOf } from "./access.js";
import type { Greeter } from "./greeting.js";
import { lapsesAt } from "./grants.js";
import { plainName } from "./names.js";
import type { Peers } from "./peers.js";
import type { Trust } from "./trust.js";

export interface Named {
  id: MachineId;
  name: string;
}

/** Any shorter, and a mistyped name such as "db" could pick a machine by its id. */
const MIN_ID_PREFIX = 4;

/** Turns what a person types into a machine, and describes machines from what is already known. */
export class Directory {
  constructor(
    private readonly trust: Trust,
    private readonly peers: Peers,
    private readonly network: Network,
    private readonly greeter: Greeter,
    private readonly book: AddressBook,
  ) {}

  /** The fleet always comes before a temporary peer, and a temporary peer's hostname counts for nothing. */
  resolve(typed: string): Named {
    const wanted = foldName(typed.trim());
    const self = { id: this.trust.id, name: this.trust.name };
    if (wanted === "local") return self;
    const fleet = [self, ...this.trust.fellows()];
    const temporaries = this.#temporaries();
    const isNamed = ({ name }: Named): boolean => foldName(name) === wanted;
    const hasId = ({ id }: Named): boolean => wanted.length >= MIN_ID_PREFIX && id.startsWith(wanted);
    const hasHostname = ({ id }: Named): boolean => {
      const hostname = foldName(this.#profileOf(id)?.hostname ?? "");
      return hostname !== "" && (hostname === wanted || hostname.split(".")[0] === wanted);
    };
    const tiers = [
      [...fleet, ...temporaries].filter(({ id }) => id === wanted),
      fleet.filter(isNamed),
      // Hostnames and ids are their machines' own choice, so none wins over another: two that fit are a clash.
      [
        ...fleet.filter((machine) => hasId(machine) || hasHostname(machine)),
        ...temporaries.filter((peer) => hasId(peer) || isNamed(peer)),
      ],
    ];
    const [found, ...others] = tiers.find((tier) => tier.length > 0) ?? [];
    if (found && others.length === 0) return { id: found.id, name: found.name };
    if (found) {
      const choices = [found, ...others].map(({ id, name }) => `${name} (${id.slice(0, 12)})`).join(", ");
      throw new MeshError("machine_ambiguous", `"${typed}" fits more than one machine: ${choices}.`);
    }
    if (!this.trust.self) throw this.trust.removedError();
    const names = [...fleet, ...temporaries.filter(({ id }) => this.trust.isKnown(id))].map(({ name }) => name);
    const past = this.#fleetNames(this.trust.id).has(wanted) ? " One was, and has been removed or renamed." : "";
    throw new MeshError(
      "machine_unknown",
      `No machine is known as "${typed}".${past} Known here: ${names.join(", ")}.`,
      {
        suggestion: typed.includes("@")
          ? "Leave out the user: work runs as whoever runs mesh there. For root, see mesh exec --elevated."
          : "Check the name with mesh ls, or add the machine with mesh invite.",
      },
    );
  }

  /** A name for a temporary peer that no machine of the fleet has or had, as its name, hostname or id. */
  temporaryName(id: MachineId, claimed: string): string {
    const taken = this.#fleetNames(id);
    for (const key of this.trust.roster.machines.keys()) {
      const hostname = foldName(this.#profileOf(key)?.hostname ?? "");
      taken.add(hostname).add(hostname.split(".", 1).join());
    }
    for (const other of this.#temporaries()) if (other.id !== id) taken.add(foldName(other.name));
    const name = plainName(claimed);
    const looksLikeId = [...this.trust.roster.machines.keys()].some((key) => key.startsWith(foldName(name)));
    const isClash = taken.has(foldName(name)) || (looksLikeId && name.length >= MIN_ID_PREFIX);
    // The mark goes first, so that completing a member's name never offers this one.
    return freeName(isClash ? `temp-${name}` : name, taken);
  }

  machines(): Machine[] {
    const others = [...this.trust.fellows(), ...this.#temporaries().filter(({ id }) => this.trust.host(id))];
    others.sort((a, b) => a.name.localeCompare(b.name));
    return [{ id: this.trust.id, name: this.trust.name }, ...others].map((machine) => this.describe(machine));
  }

  describe({ id, name }: Named): Machine {
    const { trust } = this;
    const isLocal = id === trust.id;
    const entry = isLocal ? trust.self : trust.fellow(id);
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
      addresses: isLocal ? this.network.whereabouts().addresses : known.addresses,
      gpus: profile?.gpus ?? [],
    };
  }

  guests(): Guest[] {
    return this.trust.state.guests
      .filter((guest) => !guest.ended)
      .map((guest) => ({
        id: guest.id,
        name: this.trust.fellow(guest.id)?.name ?? this.#shownName(guest),
        status: this.peers.get(guest.id)?.session ? "online" : "offline",
        blocked: guest.blocked,
        allowedHere: guest.capabilities,
        grantedAt: new Date(guest.since).toISOString(),
        lapsesAt: new Date(lapsesAt(guest)).toISOString(),
      }));
  }

  /** What this side knows of it; the other machine has the last word. */
  mayDrive(id: MachineId): boolean {
    return Boolean(this.trust.host(id) ?? (this.trust.self?.role === "member" && this.trust.fellow(id)));
  }

  warnings(): string[] {
    const clashes = [...this.trust.roster.machines.values()].flatMap(({ name, wantedName }) =>
      wantedName
        ? `Two machines claim the name ${wantedName}; the later is ${name}. Settle it: mesh rename ${name} NEW`
        : [],
    );
    const twins = [this.trust.id, ...this.trust.knownIds()]
      .filter((id) => this.peers.hasTwin(id))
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
    return id === this.trust.id ? this.greeter.profile() : this.book.get(id).profile;
  }

  /** With those whose trust has ended, so that using one gets the right error. */
  #temporaries(): Named[] {
    const { hosts, guests } = this.trust.state;
    const outsiders = [...guests, ...hosts].filter(({ id }) => !this.trust.fellow(id));
    return [...new Map(outsiders.map((peer) => [peer.id, { id: peer.id, name: this.#shownName(peer) }])).values()];
  }

  /** A machine of the fleet takes its name from a temporary peer, and the name never falls back. */
  #shownName({ id, name }: Temporary): string {
    const isTaken = this.#fleetNames(id).has(foldName(name));
    return isTaken ? `temp-${name}-${id.slice(0, 6)}` : name;
  }

  /** Every name that a machine of the fleet has or had, folded. */
  #fleetNames(except: MachineId): Set<string> {
    const { records, machines } = this.trust.roster;
    const claims = records.flatMap((record) => ("name" in record && record.subject !== except ? record.name : []));
    return new Set([...claims, ...[...machines.values()].map(({ name }) => name)].map(foldName));
  }
}
