/** Whose helpers are whose, which are live, and what callers do with them once they are open. */
import { within } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { canSee, type Caller } from "../../../rpc/caller.js";
import type { Output } from "../../../rpc/operation.js";
import type * as api from "../api.js";
import type { Closed, CloseHelpers, ListHelpers, SendMessage } from "../api.js";
import { AGENT_LIMITS } from "../limits.js";
import { LiveHelper } from "./live-helper.js";
import type { Policy } from "./policy.js";
import { noSuchTurn, notFound, Reader } from "./reader.js";
import { interruption, type Store } from "./store.js";
import type { HelperRecord, StoredHelper } from "./stored-helper.js";

const RESUME = "Resume it with mesh agent resume MACHINE HELPER, or agent_session_open and resume_session.";

/** A guest gets no orphan but its own. */
export function mayClaim(caller: Caller, { owner, orphaned }: HelperRecord): boolean {
  return owner === caller.owner || (orphaned && canSee(caller, owner));
}

export class Helpers {
  readonly #live = new Map<string, LiveHelper>();
  /** Stopped, but something of each may still be running. */
  readonly #lingering = new Set<LiveHelper>();

  constructor(
    private readonly store: Store,
    private readonly policy: Policy,
  ) {}

  live(id: string): LiveHelper | undefined {
    return this.#live.get(id);
  }

  /** `isNew` is false for an orphan, which already has its place on the machine. */
  requireRoom(owner: string, isNew: boolean): void {
    const { livePerMachine, livePerOwner } = AGENT_LIMITS;
    const records = [...this.#live.values()].map(({ stored }) => stored.record);
    const suggestion = "Close one with mesh agent close, or agent_session_close. It can be resumed later.";
    if (records.filter((record) => record.owner === owner && !record.orphaned).length >= livePerOwner) {
      throw new MeshError("cap_reached", `You already have ${livePerOwner} live helpers on that machine.`, {
        suggestion,
      });
    }
    if (isNew && records.length >= livePerMachine) {
      const message = `${livePerMachine} helpers, orphans included, are already live on that machine.`;
      throw new MeshError("cap_reached", message, { suggestion });
    }
  }

  makeLive(stored: StoredHelper): LiveHelper {
    const live = new LiveHelper(stored, (confirmed) => {
      if (!confirmed) this.#lingering.add(live);
      this.#live.delete(stored.id);
      this.store.release(stored);
    });
    this.#live.set(stored.id, live);
    this.store.hold(stored);
    return live;
  }

  find(id: string, caller: Caller): StoredHelper {
    caller.note({ sessionId: id });
    const helper = this.store.get(id);
    if (helper?.record.owner === caller.owner) return helper;
    throw notFound(id);
  }

  reader(id: string, caller: Caller): Reader {
    return new Reader(this.find(id, caller), caller);
  }

  list({ provider, state, name, tags = [], includeOrphaned }: ListHelpers, caller: Caller): StoredHelper[] {
    return this.store
      .all()
      .filter(({ record }) => mayClaim(caller, record) && (includeOrphaned || !record.orphaned))
      .filter(
        ({ record }) => (provider ?? record.provider) === record.provider && (state ?? record.state) === record.state,
      )
      .filter(({ record }) => (name ?? record.name) === record.name && tags.every((tag) => record.tags.includes(tag)));
  }

  async send(id: string, message: SendMessage, caller: Caller): Promise<Output<typeof api.send>> {
    const { text, steer, awaitMs, timeoutMs } = message;
    const opened = this.find(id, caller).record;
    // The settings may have been edited since it was opened.
    if (this.#live.has(id) && !opened.orphaned) await this.policy.require(opened, caller);
    const { record, runningTurn } = this.find(id, caller);
    const live = this.#live.get(id);
    if (!live || record.orphaned) {
      const code = live || record.state === "closed" ? "not_found" : "provider_unavailable";
      const state = live ? "detached" : `not running (${record.state})`;
      throw new MeshError(code, `${id} takes no messages: it is ${state}.`, { suggestion: RESUME });
    }
    if (runningTurn && !steer)
      throw new MeshError("turn_in_progress", `${id} is still working on ${runningTurn.turnId}.`);
    const turn = runningTurn ?? live.startTurn(text, timeoutMs);
    const { turnEnded } = live;
    caller.note({ turnId: turn.turnId, bytes: Buffer.byteLength(text), steered: runningTurn && true });
    if (runningTurn) await live.steer(text);
    if (awaitMs > 0) await within(awaitMs, turnEnded);
    return { sessionId: id, steered: runningTurn !== undefined, turn };
  }

  async cancel(id: string, turnId: string | undefined, caller: Caller): Promise<Output<typeof api.cancel>> {
    const helper = this.find(id, caller);
    const turn = helper.record.turns.findLast((known) => (turnId ?? known.turnId) === known.turnId);
    if (!turn) throw noSuchTurn(id, turnId);
    caller.note({ turnId: turn.turnId });
    if (turn.status === "running") await this.#live.get(id)?.cancelTurn();
    const { state, toolCalls } = helper.record;
    return { sessionId: id, state, turn, toolCalls: toolCalls.filter((call) => call.turnId === turn.turnId) };
  }

  async close({ sessionIds, detach, purge }: CloseHelpers, caller: Caller): Promise<Closed> {
    const asked = [...new Set(sessionIds)];
    const candidates = sessionIds
      ? asked.flatMap((id) => this.store.get(id) ?? [])
      : this.store.all().filter((helper) => !helper.record.orphaned && (purge || helper.isLive));
    const own = candidates.filter(({ record }) => record.owner === caller.owner);
    if (sessionIds && own.length === 0) throw notFound(asked.slice(0, 3).join(" or "));
    caller.note({ sessionIds: own.map(({ id }) => id).join(), detach, purge });
    const outcome = detach ? "detached" : purge ? "purged" : "closed";
    const closeOne = async (helper: StoredHelper): Promise<Closed["sessions"][number]> => {
      if (detach) {
        helper.update({ orphaned: true });
        this.#live.get(helper.id)?.resetIdleTimer();
      }
      const confirmed = detach || (await this.#end(helper.id));
      if (purge) this.store.delete(helper);
      return { sessionId: helper.id, outcome, confirmed };
    };
    return {
      sessions: await Promise.all(own.map(closeOne)),
      notFound: asked.filter((id) => !own.some((helper) => helper.id === id)),
    };
  }

  /** Returns the ids of those that it closed. */
  async closeUnless(isAllowed: (record: HelperRecord) => boolean | Promise<boolean>, why: string): Promise<string[]> {
    const review = async (live: LiveHelper): Promise<string[]> => {
      if (await isAllowed(live.stored.record)) return [];
      await live.close(why);
      return [live.stored.id];
    };
    return (await Promise.all([...this.#live.values()].map(review))).flat();
  }

  async interruptAll(): Promise<void> {
    await Promise.all(
      [...this.#live.values()].map((live) => live.stop(...interruption("The mesh daemon was stopped."))),
    );
  }

  /** Returns whether all that the helper ever started has been seen to end. */
  async #end(id: string): Promise<boolean> {
    const lingering = (): LiveHelper[] => [...this.#lingering].filter(({ stored }) => stored.id === id);
    const retries = lingering().map(async (old) => {
      if (await old.endAgain()) this.#lingering.delete(old);
    });
    await Promise.all([...retries, this.#live.get(id)?.close("It was closed.")]);
    return lingering().length === 0;
  }
}
