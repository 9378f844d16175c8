/**
 * Spreads roster records. Their author pushes them to every machine that is online. Heartbeats carry a digest of the
 * roster, and a machine that sees one unlike its own pulls what it lacks, which repairs whatever a push missed.
 */
import type { MachineId } from "../../../certs/identity.js";
import type { SignedRecord } from "../../../certs/records.js";
import { messageOf } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import { callOn } from "../../rpc/call.js";
import type { Output, Parsed } from "../../rpc/operation.js";
import type { JobsOf } from "../membership/grants.js";
import type { Trust } from "../membership/trust.js";
import { sync } from "./api.js";
import type { Session } from "./peer.js";
import type { Peers } from "./peers.js";

/** Gives the author's own push time to arrive, so that a change does not set every machine pulling from every other. */
const GOSSIP_DELAY_MS = 150;
/** A peer that missed the change pulls it and then pings others, so a few are enough. It covers a worker's ring. */
const GOSSIP_PEERS = 8;

export interface Delivery {
  told: MachineId[];
  jobsLeftRunning: { machine: string; jobId: string; name: string | null }[];
}

export class RosterSync {
  /** The last of each session's digests that was pulled in full. */
  readonly #pulled = new WeakMap<Session, string>();
  readonly #pulling = new WeakSet<Session>();
  #gossipTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly trust: Trust,
    private readonly peers: Peers,
    private readonly jobsOf: JobsOf,
    private readonly log: Log,
  ) {
    peers.reporters.push((link) => (trust.fleetPeer(link.peer) ? { roster: trust.roster.digest } : {}));
    peers.on("report", (session, { roster }) => {
      if (roster) void this.#pull(session, roster);
    });
    trust.on("changed", (before) => {
      if (before === trust.roster || this.#gossipTimer) return;
      this.#gossipTimer = setTimeout(() => {
        this.#gossipTimer = undefined;
        for (const { heartbeat } of peers.someFleetSessions(GOSSIP_PEERS)) heartbeat.ping();
      }, GOSSIP_DELAY_MS);
    });
  }

  /** Stores records that this machine signed, and tells the fleet. */
  publish(records: SignedRecord[]): Promise<Delivery> {
    this.trust.commit({}, this.trust.rosterWith(records));
    return this.push(records);
  }

  /** Returns once every machine that is online has stored the records, or has timed out. */
  async push(records: SignedRecord[], sessions = this.peers.fleetSessions()): Promise<Delivery> {
    const delivery: Delivery = { told: [], jobsLeftRunning: [] };
    await Promise.allSettled(
      sessions.map(async ({ link }) => {
        const reply = await callOn(await link.open(), sync, { records }, TIMEOUTS.rosterPush);
        delivery.told.push(link.peer);
        const machine = this.trust.nameOf(link.peer);
        delivery.jobsLeftRunning.push(...reply.jobsLeftRunning.map((job) => ({ machine, ...job })));
      }),
    );
    return delivery;
  }

  answer(caller: MachineId, { records, have }: Parsed<typeof sync>): Output<typeof sync> {
    const present = [...this.trust.roster.machines.keys()];
    this.trust.accept(caller, records);
    // Their author counts an answer as stored.
    if (records.length > 0 && this.trust.unsaved) throw this.trust.unsaved;
    const gone = present.filter((id) => !this.trust.roster.machines.has(id));
    const held = new Set(have);
    const missing =
      have && this.trust.fleetPeer(caller) ? this.trust.roster.records.filter(({ id }) => !held.has(id)) : [];
    return {
      records: missing.map((record) => record.signed),
      jobsLeftRunning: this.trust.fleetPeer(caller)?.role === "member" ? this.jobsOf(gone) : [],
    };
  }

  async #pull(session: Session, digest: string): Promise<void> {
    const { link } = session;
    const isNew = digest !== this.trust.roster.digest && digest !== this.#pulled.get(session);
    if (!isNew || this.#pulling.has(session) || !this.trust.fleetPeer(link.peer)) return;
    this.#pulling.add(session);
    try {
      const body = { records: [], have: this.trust.roster.records.map((record) => record.id) };
      const { records } = await callOn(await link.open(), sync, body, TIMEOUTS.rosterPull);
      // It may have been removed while we waited.
      if (this.trust.fleetPeer(link.peer)) this.trust.accept(link.peer, records);
      this.#pulled.set(session, digest);
    } catch (error) {
      this.log.warn({ peer: this.trust.nameOf(link.peer) }, `roster sync failed: ${messageOf(error)}`);
    } finally {
      this.#pulling.delete(session);
    }
  }
}
