/**
 * Resolves machine names, and assigns names to new peers. A peer chooses its own hostname, key and first name, so none
 * of these may take over a name that refers, or once referred, to another machine.
 */
import type { MachineId } from "../../../certs/identity.js";
import { foldName, freeName, type Role } from "../../../certs/roster.js";
import { MeshError } from "../../base/errors.js";
import { isSelector } from "../../base/selector.js";
import type { Named } from "../../rpc/caller.js";
import type { AddressBook } from "../../state/address-book.js";
import type { Temporary } from "../../state/trust-file.js";
import type { Trust } from "../membership/trust.js";
import { plainName } from "./names.js";

/** Any shorter, and a mistyped name such as "db" could pick a machine by its id. */
const MIN_ID_PREFIX = 4;

/** `word` is folded. */
export function isIdPrefix(word: string, id: MachineId): boolean {
  return word.length >= MIN_ID_PREFIX && id.startsWith(word);
}

export class Naming {
  constructor(
    private readonly trust: Trust,
    private readonly book: AddressBook,
    private readonly ownHostname: () => string,
  ) {}

  resolve(typed: string): Named {
    const word = foldName(typed.trim());
    const self = { id: this.trust.id, name: this.trust.name };
    if (word === "local") return self;
    const fleet = [self, ...this.trust.fleetPeers()];
    const temporaries = this.temporaries();
    const [found, ...others] = this.#matches(word, fleet, temporaries);
    if (found && others.length === 0) return { id: found.id, name: found.name };
    if (found) {
      const choices = [found, ...others].map(({ id, name }) => `${name} (${id.slice(0, 12)})`).join(", ");
      throw new MeshError("machine_ambiguous", `"${typed}" fits more than one machine: ${choices}.`);
    }
    if (!this.trust.self) throw this.trust.removedError();
    if (isSelector(typed)) {
      throw new MeshError("machine_unknown", `"${typed}" stands for several machines, and this takes only one.`, {
        suggestion: "Name one machine. mesh ls lists them.",
      });
    }
    const names = [...fleet, ...temporaries.filter(({ id }) => this.trust.isKnown(id))].map(({ name }) => name);
    const isPast = this.#fleetNames(self.id).has(word) || this.isOtherMachineId(word, self.id);
    const past = isPast ? " One was, and has been removed or renamed." : "";
    const message = `No machine is known as "${typed}".${past} Known here: ${names.join(", ")}.`;
    throw new MeshError("machine_unknown", message, { suggestion: this.#adviceFor(word, names) });
  }

  #adviceFor(word: string, names: string[]): string {
    if (word.includes("@")) return "Leave out the user: this concerns the whole machine.";
    const meant = names.find((name) => `${foldName(name)}.mesh` === word);
    if (meant) return `Write ${meant}: only ssh needs the .mesh.`;
    if (word === "all" || [...this.trust.roster.machines.values()].some(({ tags }) => tags.includes(word)))
      return `For that group of machines, write @${word}.`;
    return "Check the name with mesh ls, or add the machine with mesh invite.";
  }

  /**
   * The name for a machine that is joining. A member may reuse a name, since it could rename itself anyway. A worker
   * gets back only what was its own, under the key `formerId`.
   */
  forNewMachine(id: MachineId, wanted: string, role: Role, formerId: MachineId | undefined): string {
    const present = [...this.trust.roster.machines.values()].filter((machine) => machine.id !== id);
    const taken = new Set(present.map(({ name }) => foldName(name)));
    if (this.isOtherMachineId(wanted, id)) taken.add(foldName(wanted));
    const isOwn = formerId !== undefined && this.trust.roster.formerName(formerId) === wanted;
    return freeName(wanted, role === "member" || isOwn ? taken : new Set([...taken, ...this.#namesOfOthers(id)]));
  }

  /** A name for a temporary peer that no other machine has or had, as its name, hostname or id. */
  forTemporary(id: MachineId, claimed: string): string {
    const taken = this.#namesOfOthers(id);
    const name = plainName(claimed);
    const isTaken = taken.has(foldName(name)) || this.isOtherMachineId(name, id);
    // It is a prefix, so that completing a member's name never offers this one.
    return freeName(isTaken ? `temp-${name}` : name, taken);
  }

  /** Whether `name` could be read as the id of a machine other than `id`, past or present. */
  isOtherMachineId(name: string, id: MachineId): boolean {
    const { guests, hosts } = this.trust.state;
    const keys = [...this.#admittedKeys(), ...[...guests, ...hosts].map((peer) => peer.id)];
    const word = foldName(name);
    return keys.some((key) => key !== id && isIdPrefix(word, key));
  }

  /** Includes peers whose trust has ended, so that using one gets the right error. */
  temporaries(): Named[] {
    const { hosts, guests } = this.trust.state;
    const peers = [...guests, ...hosts].filter(({ id }) => !this.trust.fleetPeer(id));
    return [...new Map(peers.map((peer) => [peer.id, { id: peer.id, name: this.shownName(peer) }])).values()];
  }

  /** A temporary peer is shown with a prefix once any machine of the fleet has had its name. */
  shownName({ id, name }: Temporary): string {
    const isTaken = this.#fleetNames(id).has(foldName(name));
    return isTaken ? `temp-${name}-${id.slice(0, 6)}` : name;
  }

  #matches(word: string, fleet: Named[], temporaries: Named[]): Named[] {
    const exact = [...fleet, ...temporaries].find(({ id }) => id === word);
    if (exact) return [exact];
    const isNamed = ({ name }: Named): boolean => foldName(name) === word;
    const holder = fleet.find(isNamed);
    if (holder) return [holder, ...this.#earlierHolders(word, holder.id)];
    // Machines choose their own hostnames and ids, so none has priority: two matches are ambiguous.
    const loose = [
      ...fleet.filter(({ id }) => isIdPrefix(word, id) || hostnameAliases(this.#hostnameOf(id)).includes(word)),
      ...temporaries.filter((peer) => isIdPrefix(word, peer.id) || isNamed(peer)),
    ];
    return loose.length > 1 ? loose : loose.filter(({ id }) => !this.#belongedToAnother(word, id));
  }

  /** The machines that `word` referred to before a member that did not know of them gave it to `holder` as a name. */
  #earlierHolders(word: string, holder: MachineId): Named[] {
    const { trust } = this;
    const { records } = trust.roster;
    const sameId = records.filter(
      ({ kind, subject }) => kind === "admit" && subject !== holder && isIdPrefix(word, subject),
    );
    const earlier = sameId.filter(({ seq }) =>
      records.every(
        (own) => own.subject !== holder || !("name" in own) || foldName(own.name) !== word || own.seq > seq,
      ),
    );
    const hosts =
      trust.fleetPeer(holder)?.role === "worker"
        ? trust.state.hosts.filter((host) => !host.ended && host.id !== holder && foldName(host.name) === word)
        : [];
    return [
      ...earlier.map(({ subject }) => ({ id: subject, name: trust.nameOf(subject) })),
      ...hosts.map((host) => ({ id: host.id, name: this.shownName(host) })),
    ];
  }

  #belongedToAnother(word: string, id: MachineId): boolean {
    if (this.#fleetNames(id).has(word) || this.isOtherMachineId(word, id)) return true;
    // A member that was set up again has its old hostname under a new key.
    return this.trust.fleetPeer(id)?.role === "worker" && this.#hostnames(id).has(word);
  }

  #namesOfOthers(id: MachineId): Set<string> {
    const temporaries = this.temporaries().flatMap((peer) => (peer.id === id ? [] : foldName(peer.name)));
    return new Set([...this.#fleetNames(id), ...this.#hostnames(id), ...temporaries]);
  }

  /** Every name that a machine of the fleet has or had, folded. */
  #fleetNames(except: MachineId): Set<string> {
    const { records, machines } = this.trust.roster;
    const claims = records.flatMap((record) => ("name" in record && record.subject !== except ? record.name : []));
    const present = [...machines.values()].flatMap(({ id, name }) => (id === except ? [] : name));
    return new Set([...claims, ...present].map(foldName));
  }

  /** Every hostname that a machine of the fleet is known to have or have had, folded. */
  #hostnames(except: MachineId): Set<string> {
    const keys = this.#admittedKeys().filter((id) => id !== except);
    const hostnames = keys.flatMap((id) => [this.#hostnameOf(id), ...this.book.pastHostnames(id)]);
    return new Set(hostnames.flatMap(hostnameAliases));
  }

  #admittedKeys(): MachineId[] {
    return this.trust.roster.records.flatMap((record) => (record.kind === "admit" ? record.subject : []));
  }

  #hostnameOf(id: MachineId): string {
    return id === this.trust.id ? this.ownHostname() : (this.book.get(id).profile?.hostname ?? "");
  }
}

function hostnameAliases(hostname: string): string[] {
  const whole = foldName(hostname);
  return [whole, whole.split(".", 1).join()].filter((word) => word !== "");
}
