/** How much of the audit trail peers may fill. It keeps 32 MiB or more, and they can add at most 26 MiB in a week. */
import { RateLimit } from "../base/async.js";

/** Each group has its own quota and overflow file, so that a flood from one costs the others nothing. */
export type PeerGroup = "members" | "guests" | "strangers";

const MIB = 1024 * 1024;
/** A quota can be spent at once, and comes back evenly over this time. */
const REFILL_MS = 7 * 86_400_000;

/** Keys cost nothing to make, so strangers have no quota each. */
export const QUOTAS: Record<PeerGroup, { each?: number; together: number; overflowFile: number }> = {
  members: { each: 4 * MIB, together: 8 * MIB, overflowFile: 4 * MIB },
  guests: { each: MIB, together: 4 * MIB, overflowFile: 4 * MIB },
  strangers: { together: MIB, overflowFile: MIB },
};

export class AuditQuota {
  readonly #limits = new Map<string, RateLimit>();

  take(group: PeerGroup, id: string, bytes: number): boolean {
    const { each, together } = QUOTAS[group];
    if (each !== undefined && !this.#limit(`${group} ${id}`, each).take(bytes)) return false;
    return this.#limit(group, together).take(bytes);
  }

  #limit(key: string, capacity: number): RateLimit {
    const limit = this.#limits.get(key) ?? new RateLimit(capacity, REFILL_MS);
    this.#limits.set(key, limit);
    return limit;
  }
}
