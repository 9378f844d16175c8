/** Takes ephemeral machines out of the fleet: this one when it stops, and others when they have been away too long. */
import { rangesToForget } from "../../../certs/forgetting.js";
import type { MachineId } from "../../../certs/identity.js";
import { signRecord, workerLeaving } from "../../../certs/records.js";
import { MAX_RECORDS, type Roster } from "../../../certs/roster.js";
import { messageOf } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { Network } from "../../net/link.js";
import type { AddressBook } from "../../state/address-book.js";
import type { Trust } from "../membership/trust.js";
import type { Peers } from "./peers.js";
import type { RosterSync } from "./roster-sync.js";

/** An absence is counted in checks and not by the clock, so the time that this machine sleeps is not held against others. */
const CHECKS = 60;
/** Past this many records, a machine on release 0.3.0 that is away is no longer waited for. */
const MAX_RECORDS_TO_WAIT = MAX_RECORDS / 2;

interface Dependencies {
  trust: Trust;
  peers: Pick<Peers, "on" | "get" | "fleetSessions">;
  sync: Pick<RosterSync, "push" | "publish">;
  network: Pick<Network, "ownAddresses">;
  book: Pick<AddressBook, "get">;
  log: Log;
}

export class Ephemerals {
  #missedChecks = new Map<MachineId, number>();
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly deps: Dependencies) {
    const { trust, peers } = deps;
    peers.on("session", ({ link }) => this.#missedChecks.delete(link.peer));
    peers.on("refused", (id, error) => {
      // Its issuer can fail to know it only by having forgotten it, and then has no proof of the removal left to show.
      if (id === trust.self?.ephemeral?.issuer && error.is("not_trusted")) this.#attempt(() => trust.renew());
    });
  }

  /** Call before the network starts. A machine that has left starts afresh, ready to join again. */
  start(): void {
    const { trust, peers } = this.deps;
    if (!trust.self && trust.roster.wasEphemeral(trust.id)) this.#attempt(() => trust.renew());
    const forgetSoon = (): unknown => this.#timer && setImmediate(() => this.#attempt(() => this.#forgetGone()));
    trust.on("changed", forgetSoon);
    peers.on("session", forgetSoon);
    this.#timer = setInterval(() => this.#attempt(() => this.#check()), TIMEOUTS.ephemeralAway / CHECKS).unref();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  /** Does nothing on a machine that is not ephemeral. Those that cannot be told find it away. */
  async leave(): Promise<void> {
    const { trust, sync } = this.deps;
    if (!trust.self?.ephemeral) return;
    const records = [signRecord(trust.identity, workerLeaving(trust.roster.fleet, trust.id)).signed];
    await sync.push(records);
    trust.restrict({}, trust.roster.merge(records));
  }

  async #check(): Promise<void> {
    const { trust, sync } = this.deps;
    const missing = trust.maySign ? trust.fleetPeers().filter(({ id }) => this.#isAway(id)) : [];
    this.#missedChecks = new Map(missing.map(({ id }) => [id, (this.#missedChecks.get(id) ?? 0) + 1]));
    const overdue = [...this.#missedChecks].filter(([, count]) => count > CHECKS);
    if (overdue.length > 0) await sync.publish(overdue.map(([id]) => trust.sign(id, { kind: "remove", keep: [] })));
  }

  /** Whether it is this machine's to count, and is missing for a reason that does not seem to lie here. */
  #isAway(id: MachineId): boolean {
    const { trust, peers, network, book } = this.deps;
    const issuer = trust.fleetPeer(id)?.ephemeral?.issuer;
    if (issuer === undefined || peers.get(id)?.session) return false;
    const hasCompany = peers.fleetSessions().length > 0;
    if (issuer !== trust.id) return hasCompany && !peers.get(issuer)?.session;
    return (
      hasCompany || !network.ownAddresses().addresses.every(isLoopback) || book.get(id).addresses.every(isLoopback)
    );
  }

  async #forgetGone(): Promise<void> {
    const { trust, sync } = this.deps;
    const { roster } = trust;
    if (!this.#timer || !trust.maySign) return;
    // A range must never reach the `seq` of a later admission.
    const ranges = rangesToForget(
      roster.records,
      trust.id,
      ({ subject, seq }) => !roster.machines.has(subject) && seq < roster.nextSeq(),
    );
    if (!ranges) return;
    const mayForget = roster.records.length > MAX_RECORDS_TO_WAIT || (await this.#tellReleased(roster));
    // A change meanwhile has started this again.
    if (mayForget && this.#timer && trust.roster === roster)
      await sync.publish([trust.sign(trust.id, { kind: "forget", ranges })]);
  }

  /**
   * Whether every machine that may run release 0.3.0 now holds the removals. It does not understand `forget`, so one that
   * missed a removal would trust that key for good.
   */
  async #tellReleased({ records }: Roster): Promise<boolean> {
    const { trust, peers, sync, book } = this.deps;
    const released = trust
      .fleetPeers()
      .filter(({ id, ephemeral }) => !ephemeral && !book.get(id).profile?.features.length);
    const sessions = released.flatMap(({ id }) => peers.get(id)?.session ?? []);
    if (sessions.length < released.length) return false;
    const { told } = await sync.push(
      records.map(({ signed }) => signed),
      sessions,
    );
    return told.length === released.length;
  }

  #attempt(work: () => unknown): void {
    new Promise((resolve) => resolve(work())).catch((error: unknown) =>
      this.deps.log.warn(`removing an ephemeral machine failed: ${messageOf(error)}`),
    );
  }
}

function isLoopback(address: string): boolean {
  return /^(127\.|\[::1\])/.test(address);
}
