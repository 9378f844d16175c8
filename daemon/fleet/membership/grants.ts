import type { MachineId } from "../../../certs/identity.js";
import { ignore } from "../../base/async.js";
import type { MeshError } from "../../base/errors.js";
import { GRANT_MAX_SEC } from "../../base/limits.js";
import type { Audit } from "../../state/audit.js";
import type { GuestGrant, Temporary } from "../../state/trust-file.js";
import type { Trust } from "./trust.js";

const CHECK_MS = 1000;
/** A crash loses at most this much of the record of use, which only makes the grant lapse sooner. */
const SAVE_USE_MS = 30_000;
/** How long ended trust is remembered, for the sake of its error message. */
const REMEMBER_MS = 30 * 86_400_000;
/** A clock set back further than this could stretch a grant or a code, so it ends them instead. */
export const CLOCK_SLACK_MS = 5 * 60_000;

/** The running jobs that these machines started here. It never throws. */
export type JobsOf = (owners: readonly MachineId[]) => { jobId: string; name: string | null }[];

export function lapsesAt(guest: GuestGrant): number {
  return Math.min(guest.lastUsedAt + guest.idleMs, guest.since + guest.maxMs);
}

/** Ends temporary trust when its time is up. Only the issuer's clock counts. */
export class Grants {
  /** Requests in progress, by guest. */
  readonly #inUse = new Map<MachineId, number>();
  #savedAt = 0;
  #hasUnsavedUse = false;
  readonly #timer: NodeJS.Timeout;

  constructor(
    private readonly trust: Trust,
    private readonly audit: Audit,
    private readonly jobsOf: JobsOf,
  ) {
    this.#timer = setInterval(() => this.sweep(), CHECK_MS);
    this.sweep();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#savedAt = 0;
    this.sweep();
  }

  /** Keeps a guest from going idle until the function that this returns is called. */
  use(id: MachineId): () => void {
    if (!this.trust.guest(id)) return ignore;
    const count = (change: number): void => {
      const uses = (this.#inUse.get(id) ?? 0) + change;
      if (uses > 0) this.#inUse.set(id, uses);
      else this.#inUse.delete(id);
      this.#touch(id);
    };
    count(1);
    return () => count(-1);
  }

  /** Also run before each request is authorized, since timers stop while a machine sleeps. */
  sweep(): void {
    const { guests, hosts } = this.trust.state;
    if (guests.length === 0 && hosts.length === 0) return;
    const now = Date.now();
    const lapsed = guests.filter((guest) => {
      const idleUntil = this.#inUse.has(guest.id) ? Infinity : guest.lastUsedAt + guest.idleMs;
      const isOver = now >= Math.min(idleUntil, guest.since + guest.maxMs) || now < guest.lastUsedAt - CLOCK_SLACK_MS;
      return !guest.ended && isOver;
    });
    // A host that is out of reach cannot tell us, and no grant can be this old.
    const stale = hosts.filter((host) => !host.ended && now - host.since > GRANT_MAX_SEC * 1000 + CLOCK_SLACK_MS);
    for (const peer of [...lapsed, ...stale]) peer.ended = "lapsed";
    for (const id of this.#inUse.keys()) this.#touch(id);
    const isUseDue = this.#hasUnsavedUse && Math.abs(now - this.#savedAt) > SAVE_USE_MS;
    if (lapsed.length > 0 || stale.length > 0 || isUseDue) this.#save();
    for (const guest of lapsed) this.audit.record(guest, "lapse", "ok", { jobsLeftRunning: this.jobsOf([guest.id]) });
  }

  /** Ends the trust when a machine whose code was redeemed here refuses this one. */
  onRefused(id: MachineId, error: MeshError): void {
    const host = this.trust.host(id);
    if (!host || !error.is("trust_lapsed", "not_trusted", "removed")) return;
    host.ended = error.is("trust_lapsed") && error.details?.ended !== "removed" ? "lapsed" : "removed";
    this.#save();
  }

  #touch(id: MachineId): void {
    const guest = this.trust.guest(id);
    if (!guest) return;
    guest.lastUsedAt = Date.now();
    this.#hasUnsavedUse = true;
  }

  #save(): void {
    const isRecent = (peer: Temporary): boolean => !peer.ended || Date.now() - peer.since < REMEMBER_MS;
    const { guests, hosts } = this.trust.state;
    this.#savedAt = Date.now();
    this.#hasUnsavedUse = false;
    this.trust.restrict({ guests: guests.filter(isRecent), hosts: hosts.filter(isRecent) });
  }
}
