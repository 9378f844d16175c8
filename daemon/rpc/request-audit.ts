/** Decides which requests through the gate get an audit entry, and whose quota pays for it. */
import { RateLimit } from "../base/async.js";
import type { PeerGroup } from "../state/audit-quota.js";
import type { Audit, Detail } from "../state/audit.js";
import { isPagePoll, PollRuns } from "./poll-runs.js";
import type { PeerNames, RequestContext } from "./request-context.js";

const REFUSALS_AUDITED = { burst: 60, periodMs: 60_000 };

export class RequestAudit {
  readonly #refusalLimits = new Map<string, { limit: RateLimit; unrecorded: number }>();
  readonly #polls = new PollRuns();

  constructor(
    private readonly peers: PeerNames,
    private readonly audit: Audit,
  ) {}

  /** `step` is the action of an entry for one step of the request. */
  record(context: RequestContext, outcome: string, detail: Detail, request: string | undefined, step?: string): void {
    const { audit, isRoutine, isPolled } = context.operation ?? {};
    const action = step ?? audit;
    if (!action || (isRoutine && outcome !== "refused")) return;
    const isPoll = isPolled ?? isPagePoll(context.operation, context.client);
    if (isPoll && detail.error === undefined && this.#isRepeat(context, detail)) return;
    const group = this.#groupOf(context);
    if (outcome === "refused" || !context.isPrivileged) {
      // Keys cost nothing to make, so strangers share one allowance.
      const key = group === "strangers" ? group : context.id;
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
    if (group) this.audit.recordPeer(group, context, action, outcome, detail, request);
    else this.audit.record(context, action, outcome, detail, request);
  }

  /** Undefined for a caller on this machine. */
  #groupOf({ id, link, isPrivileged }: RequestContext): PeerGroup | undefined {
    if (!link) return undefined;
    const group = this.peers.groupOf(id);
    // Work that is cut short is recorded after the trust in its caller has ended.
    return group === "strangers" && isPrivileged ? "guests" : group;
  }

  #isRepeat({ id, client, operation, startedAt }: RequestContext, detail: Detail): boolean {
    const { jobId, terminal, sessionId, path } = detail;
    return this.#polls.isRepeat([id, client, operation?.route, jobId, terminal, sessionId, path], startedAt);
  }
}
