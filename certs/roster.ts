/**
 * Turns a set of signed records into the list of a fleet's machines. Everything here is a function of the set, so the
 * same records give the same roster in any order.
 *
 * A record is *accepted* if its signer was ever a member, or it is a worker's leaving. An accepted removal
 * always counts. Any other record is *valid* only if its signer's own admission is valid and every removal of the signer
 * lists it.
 */
import { createHash } from "node:crypto";
import { isEphemeral, withoutForgotten } from "./forgetting.js";
import type { MachineId } from "./identity.js";
import { chainTo, groupBy, isFounding, ofKind, type Of } from "./record-lists.js";
import {
  isAuthentic,
  isWorkerLeaving,
  MAX_TAGS,
  readRecord,
  recordId,
  type RosterRecord,
  type SignedRecord,
} from "./records.js";

export type Role = "member" | "worker";

export interface RosterEntry {
  id: MachineId;
  /** Unique in the fleet, in any letter case. */
  name: string;
  /** The name that it asked for, when an earlier claim holds that name. */
  wantedName?: string;
  role: Role;
  /** Set if it leaves when it stops. `issuer` admitted it. */
  ephemeral?: { issuer: MachineId };
  relayUrl?: string;
  /** In alphabetical order. */
  tags: string[];
}

/** Bounds what a hostile signer can make every machine store. A fleet of 100 needs a few hundred. */
export const MAX_RECORDS = 5000;
const MAX_BYTES = 2 * 1024 * 1024;
/** Enough for a removal that lists nothing. */
const EXEMPT_BYTES = 400;

export class Roster {
  readonly machines = new Map<MachineId, RosterEntry>();
  /** Equal on two machines exactly when they hold the same records. */
  readonly digest: string;
  readonly #ids: Set<string>;
  readonly #removals: Map<MachineId, Of<"remove">[]>;
  readonly #valid: RosterRecord[];

  /** `records` are accepted ones, each after the admission of its signer. */
  private constructor(
    readonly fleet: MachineId,
    readonly records: readonly RosterRecord[],
  ) {
    this.#ids = new Set(records.map((record) => record.id));
    this.digest = createHash("sha256")
      .update([...this.#ids].sort().join())
      .digest("base64url")
      .slice(0, 22);
    this.#removals = groupBy(ofKind(records, "remove"), (record) => record.subject);
    this.#valid = this.#findValid().sort((a, b) => a.seq - b.seq || (a.id < b.id ? -1 : 1));
    this.#listMachines();
  }

  /** From a whole roster's records, which were within its bounds when they were accepted. */
  static of(fleet: MachineId, signed: readonly SignedRecord[]): Roster {
    return new Roster(fleet, []).merge(signed, { isBounded: false });
  }

  /** Adds the records that can be accepted. Returns this same roster when there are none. */
  merge(signed: readonly SignedRecord[], { isBounded = true } = {}): Roster {
    const unseen = signed
      .flatMap((item) => (this.#ids.has(recordId(item)) ? [] : (readRecord(item) ?? [])))
      .filter((record) => record.fleet === this.fleet);
    // Release 0.3.0 offers forgotten records for ever, and they must not use up the room.
    const offered = new Map(withoutForgotten(unseen, this.records).map((record) => [record.id, record]));
    const accepted = [...this.records];
    const waiting = groupBy([...offered.values()], (record) => record.signer);
    const present = new Set(this.machines.keys());
    let bytes = accepted.reduce((sum, record) => sum + sizeOf(record), 0);
    const accept = (signer: MachineId, isAllowed: (record: RosterRecord) => boolean): void => {
      for (const record of waiting.get(signer) ?? []) {
        if (!isAllowed(record) || !offered.delete(record.id)) continue;
        const fits = accepted.length < MAX_RECORDS && bytes + sizeOf(record) <= MAX_BYTES;
        // A full roster still takes removals, or an attacker could fill it to prevent its own removal.
        const isExempt = record.kind === "remove" && sizeOf(record) <= EXEMPT_BYTES && present.delete(record.subject);
        if (isBounded && !fits && !isExempt) continue;
        // No honest machine passes on a forgery, and checking thousands of them would stall this one.
        if (!isAuthentic(record)) return offered.clear();
        accepted.push(record);
        bytes += sizeOf(record);
      }
    };
    accept(this.fleet, isFounding);
    // The list grows as we walk it, so each new admission releases its subject's records in turn.
    for (const record of accepted) {
      if (record.kind === "admit") accept(record.subject, record.role === "member" ? () => true : isWorkerLeaving);
    }
    const kept = withoutForgotten(accepted, accepted);
    return kept.every(({ id }) => this.#ids.has(id)) ? this : new Roster(this.fleet, kept);
  }

  /**
   * Adds records that the machine `source` passes on. What a key signed after its removal is accepted only from a member
   * that is still one after the merge: members that stay connected must agree, and no other source need be trusted.
   */
  mergeFrom(source: MachineId, signed: readonly SignedRecord[]): Roster {
    const whole = this.maySign(source) ? this.merge(signed) : undefined;
    if (whole && whole.maySign(source)) return whole;
    return this.#mergeTrusted(signed.flatMap((item) => readRecord(item) ?? []));
  }

  #mergeTrusted(offered: RosterRecord[]): Roster {
    const admitted = new Set(ofKind(this.records, "admit").map((record) => record.subject));
    const isKept = ({ id, signer }: RosterRecord): boolean =>
      this.#removals.get(signer)?.every((removal) => removal.keep.includes(id)) ?? false;
    // A signer that is new here is accepted only if one of these records admits it.
    const trusted = offered.filter(
      (record) =>
        this.maySign(record.signer) || !admitted.has(record.signer) || isWorkerLeaving(record) || isKept(record),
    );
    const merged = this.merge(trusted.map((record) => record.signed));
    return merged === this ? this : merged.#mergeTrusted(offered.filter(({ id }) => !merged.has(id)));
  }

  /** Whether it is a member that may change the roster. */
  maySign(id: MachineId): boolean {
    const machine = this.machines.get(id);
    return machine?.role === "member" && !machine.ephemeral;
  }

  wasEphemeral(id: MachineId): boolean {
    return this.records.some((record) => record.subject === id && isEphemeral(record));
  }

  has(id: string): boolean {
    return this.#ids.has(id);
  }

  /** Who removed this key, if anyone has. */
  removedBy(id: MachineId): MachineId | undefined {
    return this.#removals.get(id)?.[0]?.signer;
  }

  /** The name under which a key was last known, whether or not it is still in the fleet. */
  formerName(id: MachineId): string | undefined {
    const claims = [...ofKind(this.records, "admit"), ...ofKind(this.#valid, "rename")];
    return claims.findLast((record) => record.subject === id)?.name;
  }

  nextSeq(): number {
    return Math.min((this.#valid.at(-1)?.seq ?? 0) + 1, Number.MAX_SAFE_INTEGER);
  }

  /** What a removal of `id` must list to keep its past records valid. Its removals are listed for `mergeFrom`. */
  validRecordsBy(id: MachineId): string[] {
    const records = [...this.#valid, ...ofKind(this.records, "remove")];
    return records.filter((record) => record.signer === id).map((record) => record.id);
  }

  /** The machines whose admission depends on `id`, directly or through others. `viewer` counts as admitted. */
  admittedThrough(id: MachineId, viewer: MachineId): RosterEntry[] {
    const bySigner = groupBy(ofKind(this.#valid, "admit"), (record) => record.signer);
    const reachable = new Set([this.fleet, viewer]);
    for (const signer of reachable) {
      for (const admit of signer === id ? [] : (bySigner.get(signer) ?? [])) reachable.add(admit.subject);
    }
    return [...this.machines.values()].filter((machine) => machine.id !== id && !reachable.has(machine.id));
  }

  /** The admissions that lead from the founder to `id`: proof for a machine that does not know it yet. */
  admissionOf(id: MachineId): SignedRecord[] {
    return chainTo(id, this.machines.has(id) ? this.#valid : this.records);
  }

  /** The records that prove to a machine that it was removed. They name only the machines involved. */
  removalProofOf(id: MachineId): SignedRecord[] {
    const involved = new Set([id]);
    const proof: SignedRecord[] = [];
    for (const key of involved) {
      const removals = this.#removals.get(key) ?? [];
      for (const removal of removals.slice(0, 8)) proof.push(...chainTo(removal.signer, this.records), removal.signed);
      if (key === id && removals.length > 0) break;
      for (const admit of ofKind(this.records, "admit")) if (admit.subject === key) involved.add(admit.signer);
    }
    return proof;
  }

  #findValid(): RosterRecord[] {
    const bySigner = groupBy(this.records, (record) => record.signer);
    const members = new Set([this.fleet]);
    const valid: RosterRecord[] = [];
    for (const member of members) {
      const lists = (this.#removals.get(member) ?? []).map((removal) => new Set(removal.keep));
      for (const record of bySigner.get(member) ?? []) {
        if (record.kind === "remove" || !lists.every((kept) => kept.has(record.id))) continue;
        valid.push(record);
        if (record.kind === "admit" && record.role === "member") members.add(record.subject);
      }
    }
    return valid;
  }

  #listMachines(): void {
    const claims = new Map<MachineId, Of<"admit" | "rename">>();
    for (const admit of ofKind(this.#valid, "admit")) {
      if (this.#removals.has(admit.subject)) continue;
      const known = this.machines.get(admit.subject);
      if (known && admit.role === "member") Object.assign(known, { role: "member", ephemeral: undefined });
      if (known) continue;
      const { subject: id, name, role } = admit;
      const terms = isEphemeral(admit) ? { role: admit.ephemeral, ephemeral: { issuer: admit.signer } } : { role };
      this.machines.set(id, { id, name, ...terms, tags: [] });
      claims.set(id, admit);
    }
    for (const record of this.#valid) {
      const machine = this.machines.get(record.subject);
      if (machine && record.kind === "rename") claims.set(machine.id, record);
      if (machine && record.kind === "relay") machine.relayUrl = record.url ?? undefined;
      if (machine && (record.kind === "tag" || record.kind === "untag")) applyTags(machine, record);
    }

    const taken = new Set<string>();
    const conflicting: RosterEntry[] = [];
    for (const record of this.#valid) {
      const machine = this.machines.get(record.subject);
      const claimed = claims.get(record.subject);
      if (!machine || claimed !== record) continue;
      machine.name = claimed.name;
      if (taken.has(foldName(machine.name))) conflicting.push(machine);
      taken.add(foldName(machine.name));
    }
    for (const machine of conflicting) {
      machine.wantedName = machine.name;
      machine.name = freeName(`${[...machine.name].slice(0, 56).join("")}-${machine.id.slice(0, 6)}`, taken);
      taken.add(foldName(machine.name));
    }
  }
}

/** The form in which names are compared. */
export function foldName(name: string): string {
  return name.normalize("NFKC").toLowerCase();
}

/** `wanted`, or `wanted-2` and so on when `taken` (folded names) holds it. */
export function freeName(wanted: string, taken: ReadonlySet<string>): string {
  let name = wanted;
  for (let n = 2; taken.has(foldName(name)); n++) name = `${[...wanted].slice(0, 58).join("")}-${n}`;
  return name;
}

function applyTags(machine: RosterEntry, { kind, tags }: Of<"tag" | "untag">): void {
  const others = machine.tags.filter((tag) => !tags.includes(tag));
  // Members that were apart may together pass the limit. Twice the limit bounds what a hostile one can add.
  machine.tags = kind === "untag" ? others : [...new Set([...others, ...tags])].slice(0, 2 * MAX_TAGS).sort();
}

function sizeOf(record: RosterRecord): number {
  return Buffer.byteLength(record.signed.body);
}
