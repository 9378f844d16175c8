/** Decides which requests through the gate get an audit entry, and whose quota pays for it. */
import { RateLimit } from "../base/async.js";
import type { Trust } from "../fleet/membership/trust.js";
import type { PeerGroup } from "../state/audit-quota.js";
import type { Audit, Detail } from "../state/audit.js";
import type { Visit } from "./request-context.js";

const REFUSALS_AUDITED = { burst: 60, periodMs: 60_000 };
/** Housekeeping between daemons, which is worth an entry only when it is refused. */
const ROUTINE = new Set(["connect", "sync", "locate", "join", "trust", "status"]);
/** Reads that a caller repeats in order to follow one job, terminal or helper. */
const POLLED = new Set(["job.logs", "job.status", "terminal.read", "agent.get", "agent.read", "agent.list"]);
/** Such reads are one entry until they pause for `gapMs`, or have gone on for `renewMs`. */
const FOLLOWING = { gapMs: 60_000, renewMs: 86_400_000, most: 4096 };

export class RequestAudit {
  readonly #refusalLimits = new Map<string, { limit: RateLimit; unrecorded: number }>();
  /** By caller, action and subject; the least recently read comes first. */
  readonly #followed = new Map<string, { recordedAt: number; readAt: number }>();

  constructor(
    private readonly trust: Trust,
    private readonly audit: Audit,
  ) {}

  record(visit: Visit, outcome: string, detail: Detail, request: string | undefined): void {
    if (outcome !== "refused" && (visit.action === "request" || ROUTINE.has(visit.action))) return;
    if (POLLED.has(visit.action) && detail.error === undefined && this.#isRepeat(visit, detail)) return;
    const group = this.#groupOf(visit);
    if (outcome === "refused" || !visit.isWork) {
      // Keys cost nothing to make, so strangers share one allowance.
      const key = group === "strangers" ? group : visit.id;
      const { burst, periodMs } = REFUSALS_AUDITED;
      const allowance = this.#refusalLimits.get(key) ?? { limit: new RateLimit(burst, periodMs), unrecorded: 0 };
      this.#refusalLimits.set(key, allowance);
      if (!allowance.limit.take()) {
        allowance.unrecorded++;
        return;
      }
      if (allowance.unrecorded > 0) detail = { ...detail, earlierNotRecorded: allowance.unrecorded };
      allowance.unrecorded = 0;
    }
    if (group) this.audit.recordPeer(group, visit, visit.action, outcome, detail, request);
    else this.audit.record(visit, visit.action, outcome, detail, request);
  }

  /** Undefined for a caller on this machine. */
  #groupOf({ id, link, isWork }: Visit): PeerGroup | undefined {
    if (!link) return undefined;
    if (this.trust.fellow(id)?.role === "member") return "members";
    // Work that is cut short is recorded after the trust in its caller has ended.
    return this.trust.isKnown(id) || isWork ? "guests" : "strangers";
  }

  #isRepeat({ id, action, startedAt }: Visit, { jobId, terminal, sessionId }: Detail): boolean {
    const key = JSON.stringify([id, action, jobId, terminal, sessionId]);
    const now = performance.now();
    const last = this.#followed.get(key);
    const isRepeat =
      last !== undefined && startedAt - last.readAt < FOLLOWING.gapMs && now - last.recordedAt < FOLLOWING.renewMs;
    this.#followed.delete(key);
    this.#followed.set(key, { recordedAt: isRepeat ? last.recordedAt : now, readAt: now });
    const [stalest] = this.#followed.keys();
    if (stalest !== undefined && this.#followed.size > FOLLOWING.most) this.#followed.delete(stalest);
    return isRepeat;
  }
}
