/** One caller's reading of one helper's events. */
import { once } from "node:events";
import { ignore, onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import type { Caller } from "../../../rpc/caller.js";
import type { EventPage, FollowEvents, HelperEvent, ReadEvents } from "../api.js";
import { AGENT_LIMITS } from "../limits.js";
import type { StoredHelper } from "./stored-helper.js";

type Filter = Pick<ReadEvents, "kinds" | "turnId">;

export class Reader {
  constructor(
    private readonly helper: StoredHelper,
    private readonly caller: Caller,
  ) {}

  async page(query: ReadEvents): Promise<EventPage> {
    this.#requireTurn(query);
    const deadline = performance.now() + query.awaitMs;
    for (let { since } = query; ;) {
      const page = await this.#scan({ ...query, since });
      const left = deadline - performance.now();
      if (page.events.length > 0 || left <= 0 || this.#isOver(page.nextSince, query)) return page;
      since = page.nextSince;
      await this.#waitForEvents(since, left);
    }
  }

  follow(query: FollowEvents): AsyncGenerator<string> {
    this.#requireTurn(query);
    this.caller.begin({});
    return this.#lines(query);
  }

  async *#lines({ since, wait, ...filter }: FollowEvents): AsyncGenerator<string> {
    // So that the reply's head goes at once.
    yield "\n";
    const end = wait ? Infinity : this.helper.events.last;
    while (since < end && !this.#isOver(since, filter)) {
      await this.#waitForEvents(since);
      const { events, nextSince } = await this.#scan({ ...filter, since, limit: Infinity });
      if (events.length > 0) yield events.map((event) => `${JSON.stringify(event)}\n`).join("");
      since = Math.max(since, nextSince);
    }
  }

  async #scan({ since = 0, before, limit, kinds, turnId }: Omit<ReadEvents, "awaitMs">): Promise<EventPage> {
    const { id, events: log, record } = this.helper;
    const { state } = record;
    const { last } = log;
    const isBackwards = before !== undefined;
    const until = Math.min(last, (before ?? Infinity) - 1);
    const events: HelperEvent[] = [];
    let bytes = 0;
    let hasMore = false;
    for await (const event of log.between(since, until, isBackwards)) {
      if ((kinds && !kinds.some((kind) => kind === event.kind)) || (turnId && event.turnId !== turnId)) continue;
      bytes += Buffer.byteLength(JSON.stringify(event));
      hasMore = events.length >= limit || (events.length > 0 && bytes > AGENT_LIMITS.pageBytes);
      if (hasMore) break;
      events.push(event);
    }
    if (isBackwards) events.reverse();
    return {
      sessionId: id,
      state,
      events,
      hasMore,
      nextSince: hasMore && !isBackwards ? (events.at(-1)?.sequence ?? since) : Math.max(until, 0),
      nextBefore: events[0]?.sequence ?? before ?? since + 1,
      lastSequence: last,
      droppedEvents: log.dropped,
    };
  }

  /** Whether nothing after `since` is there, or can come. */
  #isOver(since: number, { turnId }: Filter): boolean {
    const { events, isLive, runningTurn } = this.helper;
    return since >= events.last && (!isLive || (turnId !== undefined && runningTurn?.turnId !== turnId));
  }

  async #waitForEvents(since: number, ms?: number): Promise<void> {
    const { helper, caller } = this;
    if (helper.events.last <= since) {
      const controller = new AbortController();
      const timer = ms === undefined ? undefined : setTimeout(() => controller.abort(), ms);
      const withdraw = onAbort(caller.signal, () => controller.abort());
      await once(helper, "changed", { signal: controller.signal }).catch(ignore);
      clearTimeout(timer);
      withdraw();
    }
    caller.signal.throwIfAborted();
    if (helper.record.owner !== caller.owner) throw notFound(helper.id);
  }

  #requireTurn({ turnId }: Filter): void {
    const [, number] = /^turn-([1-9]\d*)$/.exec(turnId ?? "") ?? [];
    if (turnId !== undefined && !(Number(number) <= this.helper.record.turnCount))
      throw noSuchTurn(this.helper.id, turnId);
  }
}

export function notFound(id: string): MeshError {
  return new MeshError("not_found", `You have no helper ${id} on that machine.`, {
    suggestion: "List yours, and orphans to reclaim, with mesh agent ls --orphans MACHINE, or agent_session_list.",
  });
}

export function noSuchTurn(id: string, turnId: string | undefined): MeshError {
  return new MeshError("not_found", turnId ? `${id} has no record of ${turnId}.` : `${id} has had no turn.`, {
    suggestion: "See its latest turn with mesh agent status, or agent_session_get.",
  });
}
