import type { MachineId } from "../../../../certs/identity.js";
import { signRecord, workerLeaving, type SignedRecord } from "../../../../certs/records.js";
import { foldName, type Roster } from "../../../../certs/roster.js";
import { ignore } from "../../../base/async.js";
import { DEFAULT_CAPABILITIES, WHOLE_ACCOUNT } from "../../../base/capabilities.js";
import { MeshError } from "../../../base/errors.js";
import { parseName } from "../../../fleet/directory/names.js";
import type { Naming } from "../../../fleet/directory/naming.js";
import { accessOf } from "../../../fleet/membership/access.js";
import { capabilitiesOf, requireCompatible, withCapabilities } from "../../../fleet/membership/confinement.js";
import type { JobsOf } from "../../../fleet/membership/grants.js";
import type { Trust } from "../../../fleet/membership/trust.js";
import { release } from "../../../fleet/pairing/api.js";
import type { Peers } from "../../../fleet/presence/peers.js";
import type { Reachability } from "../../../fleet/presence/reachability.js";
import type { RosterSync } from "../../../fleet/presence/roster-sync.js";
import { callOn } from "../../../rpc/call.js";
import type { Named } from "../../../rpc/caller.js";
import type { Output, Parsed } from "../../../rpc/operation.js";
import type { Audit } from "../../../state/audit.js";
import type { Temporary, TrustState } from "../../../state/trust-file.js";
import type { LeftJob } from "../api.js";
import type * as api from "../api.js";

export interface AdminDependencies {
  trust: Trust;
  audit: Pick<Audit, "record">;
  peers: Pick<Peers, "get" | "hasDuplicateIdentity">;
  sync: Pick<RosterSync, "push" | "publish">;
  reachability: Pick<Reachability, "settled">;
  naming: Pick<Naming, "isOtherMachineId" | "forTemporary">;
  jobsOf: JobsOf;
}

type AccessChange = Omit<Parsed<typeof api.setAccess>, "machine">;
type Removal = Output<typeof api.remove>;
type RemovalOptions = Parsed<typeof api.remove>;

/** The owner's changes to who is trusted, and how far. */
export class Admin {
  constructor(private readonly deps: AdminDependencies) {
    deps.trust.on("changed", (before) => this.#auditRecords(before));
  }

  async rename(machine: Named, typed: string): Promise<Named> {
    const { trust, naming, audit } = this.deps;
    const { id } = machine;
    const name = parseName(typed);
    const isInFleet = id === trust.id || trust.fleetPeer(id) !== undefined;
    const holder = [...trust.roster.machines.values()].find((other) => foldName(other.name) === foldName(name));
    if (naming.isOtherMachineId(name, id))
      throw new MeshError("name_taken", `${name} is the start of another machine's id.`);
    if (isInFleet ? holder && holder.id !== id : naming.forTemporary(id, name) !== name) {
      throw new MeshError("name_taken", `The name ${name} is taken${isInFleet ? "" : ", or is not plain ASCII"}.`);
    }
    if (isInFleet) {
      trust.requireMember("rename a machine");
      await this.deps.sync.publish([trust.sign(id, { kind: "rename", name })]);
    } else {
      trust.commit(this.#withTemporary(id, { name }));
      audit.record(trust, "rename", "ok", { subject: machine.name, subjectId: id, name });
    }
    return { id, name };
  }

  async remove(machine: Named, { withAdmitted, dryRun = false }: RemovalOptions): Promise<Removal> {
    const { trust, peers, sync } = this.deps;
    if (machine.id === trust.id) {
      throw new MeshError("invalid_argument", `${machine.name} is this machine.`, {
        suggestion: "To take it out of the fleet, run: mesh leave",
      });
    }
    const isOnlyGuest = !trust.maySign && (trust.guest(machine.id) ?? trust.host(machine.id));
    if (!trust.fleetPeer(machine.id) || isOnlyGuest) {
      if (!dryRun) await this.#endTemporary(machine);
      const jobsLeftRunning = this.#jobsOf([machine.id]);
      return { dryRun, removed: [machine], temporary: true, admitted: [], notYetTold: [], jobsLeftRunning };
    }
    trust.requireMember("remove a machine");

    const dependants = trust.roster.admittedThrough(machine.id, trust.id).map(named);
    const removed = withAdmitted ? [machine, ...dependants] : [machine];
    const admitted = withAdmitted ? [] : dependants;
    const ids = removed.map(({ id }) => id);
    const plan = { dryRun, removed, temporary: false, admitted };
    if (dryRun) {
      const offline = trust.fleetPeers().filter(({ id }) => !ids.includes(id) && !peers.get(id)?.session);
      return { ...plan, notYetTold: offline.map(named), jobsLeftRunning: this.#jobsOf(ids) };
    }
    const records = [...ids.map((id) => this.#signRemoval(id)), ...this.#pinNames(removed)];
    trust.restrict({}, trust.rosterWith(records));
    const { told, jobsLeftRunning } = await sync.push(records);
    trust.requireStored();
    jobsLeftRunning.unshift(...this.#jobsOf(ids));
    const notYetTold = trust.fleetPeers().flatMap((other) => (told.includes(other.id) ? [] : named(other)));
    return { ...plan, notYetTold, jobsLeftRunning };
  }

  async leave(isCopy: boolean): Promise<Output<typeof api.leave>> {
    const { trust, sync, audit, peers } = this.deps;
    if (!isCopy && peers.hasDuplicateIdentity(trust.id)) {
      throw new MeshError("invalid_argument", "Another running machine has this key, and would be removed too.", {
        suggestion: "To give only this one a new identity, run: mesh leave --copy",
      });
    }
    // Telling the fleet cannot be undone, so first see that the disk will take the new key.
    trust.commit({});
    const formerName = trust.name;
    const fleetPeers = isCopy ? [] : trust.fleetPeers().map(named);
    const { told } = await sync.push(trust.self ? [this.#signRemoval(trust.id)] : [], isCopy ? [] : undefined);
    audit.record({ id: trust.id, name: formerName }, "leave", "ok");
    trust.renew();
    await this.deps.reachability.settled();
    const notYetTold = fleetPeers.filter(({ id }) => !told.includes(id));
    return { ...named(trust), formerName, told: fleetPeers.filter(({ id }) => told.includes(id)), notYetTold };
  }

  setAccess({ id, name }: Named, change: AccessChange): Output<typeof api.setAccess> {
    const { trust, audit } = this.deps;
    const before = accessOf(trust, id);
    if (!before) {
      const message = `${name} cannot drive this machine, so there is nothing to allow or block.`;
      const suggestion = "These commands are run on the machine that does the work, and name the machine that asks.";
      throw new MeshError("invalid_argument", message, { suggestion });
    }
    if (id === trust.id && change.blocked) throw new MeshError("invalid_argument", "A machine cannot block itself.");
    const capabilities = [...new Set(change.capabilities ?? before.capabilities)];
    if (before.bounds) requireCompatible(capabilities, before.bounds);
    const access = { capabilities, blocked: change.blocked ?? before.blocked };
    const kept = capabilities.filter((capability) => before.capabilities.includes(capability));
    // What is taken away goes at once. What is added counts only once it is stored.
    const isWidened = kept.length < capabilities.length || (before.blocked && !access.blocked);
    if (isWidened) {
      if (change.capabilities && kept.length < before.capabilities.length)
        trust.restrict(this.#withAccess(id, { capabilities: kept }));
      if (change.blocked) trust.restrict(this.#withAccess(id, { blocked: true }));
      trust.commit(this.#withAccess(id, change));
    } else trust.restrict(this.#withAccess(id, change));
    const action = change.blocked === undefined ? "allow" : change.blocked ? "block" : "unblock";
    audit.record(trust, action, "ok", { subject: name, subjectId: id, capabilities });
    trust.requireStored();

    const warnings: string[] = [];
    const isNarrowed = DEFAULT_CAPABILITIES.some((usual) => !capabilities.includes(usual));
    if (trust.fleetPeer(id)?.role === "member" && (access.blocked || isNarrowed)) {
      warnings.push(
        `${name} is a member, so it could get round this by way of another machine, or one that it invites. ` +
          "A machine that must not drive yours should join as a worker: mesh invite --role worker",
      );
    }
    const wide = capabilities.filter((capability) => WHOLE_ACCOUNT.includes(capability));
    if (isNarrowed && !access.blocked && !before.bounds && wide.length > 0) {
      warnings.push(`With ${wide.join(" or ")} it still has this user's whole account.`);
    }
    return { id, name, ...access, warnings, jobsLeftRunning: access.blocked ? this.#jobsOf([id]) : [] };
  }

  async #endTemporary(machine: Named): Promise<void> {
    const { trust, peers, audit } = this.deps;
    const link = trust.host(machine.id) && peers.get(machine.id)?.session?.link;
    trust.restrict(this.#withTemporary(machine.id, { ended: "removed" }));
    audit.record(trust, "remove", "ok", { subject: machine.name, subjectId: machine.id, temporary: true });
    await link
      ?.open()
      .then((stream) => callOn(stream, release, {}, 1000))
      .catch(ignore);
    trust.requireStored();
  }

  #withTemporary(id: MachineId, change: Partial<Temporary>): Partial<TrustState> {
    const { trust } = this.deps;
    const apply = <Peer extends Temporary>(peer: Peer): Peer => (peer.id === id ? { ...peer, ...change } : peer);
    return { guests: trust.state.guests.map(apply), hosts: trust.state.hosts.map(apply) };
  }

  #withAccess(id: MachineId, change: AccessChange): Partial<TrustState> {
    const { trust } = this.deps;
    const guest = trust.fleetPeer(id)?.role === "member" ? undefined : trust.guest(id);
    if (!guest) return { access: { ...trust.state.access, [id]: { ...trust.state.access[id], ...change } } };
    const { capabilities = capabilitiesOf(guest), blocked = guest.blocked } = change;
    const changed = withCapabilities({ ...guest, blocked }, [...new Set(capabilities)]);
    return { guests: trust.state.guests.map((other) => (other === guest ? changed : other)) };
  }

  /** A machine that lost a name to one of `removed` keeps the name that it has, and so does not inherit the other. */
  #pinNames(removed: Named[]): SignedRecord[] {
    const { trust } = this.deps;
    const freed = new Set(removed.map(({ name }) => foldName(name)));
    return [...trust.roster.machines.values()]
      .filter(({ wantedName }) => wantedName !== undefined && freed.has(foldName(wantedName)))
      .map(({ id, name }) => trust.sign(id, { kind: "rename", name }));
  }

  #signRemoval(id: MachineId): SignedRecord {
    const { trust } = this.deps;
    if (!trust.maySign) return signRecord(trust.identity, workerLeaving(trust.roster.fleet, id)).signed;
    const removal = trust.sign(id, { kind: "remove", keep: trust.roster.validRecordsBy(id) });
    // A roster that someone has filled takes only a bare removal, which also voids all that they signed.
    return trust.roster.merge([removal]) === trust.roster ? trust.sign(id, { kind: "remove", keep: [] }) : removal;
  }

  #jobsOf(owners: MachineId[]): LeftJob[] {
    return this.deps.jobsOf(owners).map((job) => ({ machine: this.deps.trust.name, ...job }));
  }

  /** Every change of the roster goes into each machine's own trail, in the name of its signer. */
  #auditRecords(before: Roster): void {
    const { trust, audit } = this.deps;
    if (before === trust.roster || before.fleet !== trust.roster.fleet) return;
    for (const record of trust.roster.records) {
      if (before.has(record.id)) continue;
      const subject = before.machines.get(record.subject)?.name ?? trust.nameOf(record.subject);
      const { name, role, url, tags } = record as { name?: string; role?: string; url?: string; tags?: string[] };
      const detail = { subject, subjectId: record.subject, name, role, url, tags };
      audit.record({ id: record.signer, name: trust.nameOf(record.signer) }, record.kind, "ok", detail);
    }
  }
}

function named({ id, name }: Named): Named {
  return { id, name };
}
