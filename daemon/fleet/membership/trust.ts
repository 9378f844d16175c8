import { EventEmitter } from "node:events";
import { Identity, type MachineId } from "../../../certs/identity.js";
import {
  foundFleet,
  isIntact,
  recordId,
  signRecord,
  type SignedRecord,
  type Statement,
} from "../../../certs/records.js";
import { Roster, type RosterEntry } from "../../../certs/roster.js";
import { proveSuccession } from "../../../certs/succession.js";
import { MeshError } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import type { PeerGroup } from "../../state/audit-quota.js";
import { damaged } from "../../state/read.js";
import { TrustFile, type GuestGrant, type Temporary, type TrustState } from "../../state/trust-file.js";

const SAVE_RETRY_MS = 1000;

interface TrustEvents {
  /** `before` is the roster as it was. */
  changed: [before: Roster];
  /** This machine has a new key. */
  renewed: [];
}

/** This machine's key, and its trust in other keys. */
export class Trust extends EventEmitter<TrustEvents> {
  /** Why changes that are in force are not yet on disk, if some are not. */
  unsaved: MeshError | undefined;
  #saveTimer: NodeJS.Timeout | undefined;

  private constructor(
    private readonly file: TrustFile,
    private readonly log: Log,
    public identity: Identity,
    public roster: Roster,
    public state: TrustState,
  ) {
    super();
    this.setMaxListeners(20);
  }

  static open(home: string, firstName: string, log: Log): Trust {
    const file = new TrustFile(home);
    const { identity, state } = file.load() ?? createIdentity(file, firstName);
    const roster = Roster.of(state.fleet, state.records);
    // A release stores kinds that it does not know unchecked, so a later one may find such a record invalid.
    const invalid = state.records.filter((signed) => !roster.has(recordId(signed)));
    if (!invalid.every(isIntact) || !roster.formerName(identity.id)) {
      throw damaged(file.path, "a roster record is missing or does not match its signature");
    }
    if (invalid.length > 0) log.warn({ records: invalid.map(recordId) }, "invalid roster records are ignored");
    return new Trust(file, log, identity, roster, state);
  }

  get id(): MachineId {
    return this.identity.id;
  }

  /** Undefined once this machine has been removed. */
  get self(): RosterEntry | undefined {
    return this.roster.machines.get(this.id);
  }

  get warning(): string | undefined {
    return this.unsaved && `Changes of trust are in force, but not stored. ${this.unsaved.message}`;
  }

  get name(): string {
    return this.self?.name ?? this.roster.formerName(this.id) ?? "machine";
  }

  /** The fleet's other machines. A removed machine has none. */
  fleetPeers(): RosterEntry[] {
    return this.self ? [...this.roster.machines.values()].filter((machine) => machine.id !== this.id) : [];
  }

  fleetPeer(id: MachineId): RosterEntry | undefined {
    return this.self && id !== this.id ? this.roster.machines.get(id) : undefined;
  }

  guest(id: MachineId): GuestGrant | undefined {
    return this.state.guests.find((guest) => guest.id === id && !guest.ended);
  }

  host(id: MachineId): Temporary | undefined {
    return this.state.hosts.find((host) => host.id === id && !host.ended);
  }

  /** Whether a link to this key is worth keeping. What it may then do is for `authorize` to say. */
  isKnown(id: MachineId): boolean {
    return Boolean(this.fleetPeer(id) ?? this.guest(id) ?? this.host(id));
  }

  /** Whose audit quota pays for this key's requests. */
  groupOf(id: MachineId): PeerGroup {
    if (this.fleetPeer(id)?.role === "member") return "members";
    return this.isKnown(id) ? "guests" : "strangers";
  }

  /** The one folder that this key is confined to, if it is such a guest. */
  folderOf(id: MachineId): string | undefined {
    return this.fleetPeer(id)?.role === "member" ? undefined : this.guest(id)?.confinement?.folder;
  }

  knownIds(): MachineId[] {
    const all = [...this.fleetPeers(), ...this.state.guests, ...this.state.hosts].map((peer) => peer.id);
    return [...new Set(all)].filter((id) => this.isKnown(id));
  }

  nameOf(id: MachineId): string {
    const temporary = [...this.state.guests, ...this.state.hosts].find((peer) => peer.id === id);
    return this.roster.machines.get(id)?.name ?? this.roster.formerName(id) ?? temporary?.name ?? id.slice(0, 12);
  }

  /** Whether this machine may change the roster. */
  get maySign(): boolean {
    return this.roster.maySign(this.id);
  }

  requireMember(toDo: string): void {
    if (!this.self) throw this.removedError();
    if (this.maySign) return;
    if (this.self.role === "member") {
      throw new MeshError("not_permitted", `${this.name} is ephemeral, and only a lasting member can ${toDo}.`);
    }
    throw new MeshError("not_permitted", `${this.name} is a worker, and only a member can ${toDo}.`);
  }

  removedError(): MeshError {
    const remover = this.roster.removedBy(this.id);
    const cause = remover ? `by ${this.nameOf(remover)}` : "along with the machine that admitted it";
    return new MeshError("removed", `This machine (${this.name}) was removed from its fleet ${cause}.`);
  }

  /** The roster with records that this machine signed. */
  rosterWith(records: SignedRecord[]): Roster {
    const merged = this.roster.merge(records);
    if (merged === this.roster) throw new MeshError("cap_reached", "The fleet's roster is full.");
    return merged;
  }

  sign(subject: MachineId, statement: Statement): SignedRecord {
    const { fleet } = this.roster;
    return signRecord(this.identity, { fleet, subject, seq: this.roster.nextSeq(), ...statement }).signed;
  }

  /** Merges the records that `source` may give. They take effect even if they cannot be stored. */
  accept(source: MachineId, records: readonly SignedRecord[]): void {
    const roster = this.roster.mergeFrom(source, records);
    // An ephemeral machine that the fleet has forgotten has no place in its roster, not even as removed.
    if (!roster.formerName(this.id)) this.renew();
    else if (roster !== this.roster) this.restrict({}, roster);
  }

  /**
   * For a change that ends access. It takes effect at once and is stored as soon as that is possible, so that a peer cannot
   * keep its access by filling the disk. Never throws; see `requireStored`.
   */
  restrict(change: Partial<TrustState>, roster = this.roster): void {
    this.#apply(this.#stateWith(change, roster), roster);
    this.#trySaving();
  }

  requireStored(): void {
    if (!this.unsaved) return;
    throw new MeshError("persist_failed", `The change is in force, but not stored. ${this.unsaved.message}`, {
      suggestion: "Mend that before the daemon stops, or a restart undoes the change. Storing is retried every second.",
    });
  }

  /** Writes first: a grant that is not on disk neither takes effect nor is acknowledged. */
  commit(change: Partial<TrustState>, roster = this.roster): void {
    const state = this.#stateWith(change, roster);
    this.file.save(state);
    this.unsaved = undefined;
    this.#apply(state, roster);
  }

  #trySaving(): void {
    clearTimeout(this.#saveTimer);
    try {
      this.file.save(this.state);
      this.unsaved = undefined;
    } catch (error) {
      this.unsaved = MeshError.from(error);
      this.#saveTimer = setTimeout(() => this.#trySaving(), SAVE_RETRY_MS).unref();
    }
  }

  #stateWith(change: Partial<TrustState>, roster: Roster): TrustState {
    const state = { ...this.state, ...change, fleet: roster.fleet };
    const records = roster.records.map((record) => record.signed);
    // A removed key keeps no access, whatever code it once redeemed.
    const endIfRemoved = <Peer extends Temporary>(peer: Peer): Peer =>
      roster.removedBy(peer.id) ? { ...peer, ended: "removed" } : peer;
    return { ...state, records, guests: state.guests.map(endIfRemoved), hosts: state.hosts.map(endIfRemoved) };
  }

  #apply(state: TrustState, roster: Roster): void {
    const before = this.roster;
    this.state = state;
    this.roster = roster;
    // Listeners cut streams and close terminals, so one that fails must not stop the others.
    for (const listener of this.listeners("changed")) {
      try {
        listener(before);
      } catch (error) {
        this.log.error({ stack: error instanceof Error ? error.stack : String(error) }, "unexpected failure");
      }
    }
  }

  /** A new key and a fleet of one. All trust in the old key's name ends. */
  renew(): void {
    const { identity, state } = createIdentity(this.file, this.self?.wantedName ?? this.name, this.identity);
    this.identity = identity;
    this.unsaved = undefined;
    this.#apply(state, Roster.of(state.fleet, state.records));
    this.emit("renewed");
  }
}

function createIdentity(file: TrustFile, name: string, former?: Identity): { identity: Identity; state: TrustState } {
  const identity = Identity.generate();
  const records = [foundFleet(identity, name).signed];
  const formerKey = former && proveSuccession(former, identity.id);
  const empty = { codes: [], guests: [], hosts: [], access: {} };
  const state = { self: identity.id, formerKey, fleet: identity.id, records, ...empty };
  file.saveWithNewKey(identity, state);
  return { identity, state };
}
