/** The resumable streams that peers have opened here. A detached one is held, within limits, until its caller is back. */
import type { MachineId } from "../../../certs/identity.js";
import { oncePerTurn } from "../../base/async.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { Greeting, Link } from "../link.js";
import type { Wire } from "../wire.js";
import { discard, GreetingFrame } from "./greeting.js";
import type { Detached, Presence, Run } from "./presence.js";
import { ResumableStream } from "./stream.js";
import { receivedFrame, ResumableWire } from "./wire.js";

/** For each peer. One lost link's streams all fit the count; the bytes are those of eight busy lanes. */
export const DETACHED_LIMITS = { streams: 1024, bytes: 128 * 1024 * 1024 };
/** A caller asks for its streams at its first meeting, so it has none older than this many. */
const MAX_DROPPED = 4096;
/** A detached stream goes on filling its buffers for a moment, so its size is checked again and again. */
const CHECK_MS = 1000;

/** The request on a stream. It is asked after its work has ended too, as its output may still be waiting. */
export interface Request {
  action(): string | undefined;
  holdSec(): number | undefined;
  isAllowed(): boolean;
}

interface Held extends Run {
  id: number;
  wire: ResumableWire;
  stream: ResumableStream;
  request: Request;
  current: { link: Link };
  outage?: { since: number; expiresAt: number };
}

interface Caller {
  streams: Map<string, Held>;
  /** Streams that this side ended. Their caller may not know that they ever began, and must not begin them again. */
  dropped: Set<string>;
}

export class IncomingStreams {
  readonly #callers = new Map<MachineId, Caller>();
  #timer: NodeJS.Timeout | undefined;
  readonly #reviewSoon = oncePerTurn(() => this.#review());

  constructor(
    private readonly presence: Presence,
    private readonly serve: (stream: ResumableStream, link: Link) => Request,
  ) {
    presence.watch(this.#reviewSoon);
  }

  accept(link: Link): void {
    link.on("greeting", (greeting) => void this.#answer(link, greeting));
  }

  detached(): Detached[] {
    const all = [...this.#callers.values()].flatMap(({ streams }) => [...streams.values()]);
    return all.flatMap((held) => {
      const { peer, outage, request } = held;
      return outage
        ? { peer, direction: "in", since: outage.since, heldBytes: sizeOf(held), action: request.action() }
        : [];
    });
  }

  stop(): void {
    for (const { streams } of this.#callers.values()) for (const held of streams.values()) drop(held);
  }

  async #answer(link: Link, { type, numbers: [id = 0, ...rest], wire }: Greeting): Promise<void> {
    const run = await this.presence.runOn(link);
    // What comes late on a link that has been replaced may already have been sent again.
    if (!run || link.isClosed) return discard(wire);
    const caller = this.#callers.get(run.peer) ?? { streams: new Map<string, Held>(), dropped: new Set<string>() };
    this.#callers.set(run.peer, caller);
    if (type === GreetingFrame.keep) {
      const kept = new Set(rest);
      for (const held of caller.streams.values())
        if (held.instance === run.instance && held.id <= id && !kept.has(held.id)) drop(held);
      return discard(wire);
    }

    const key = keyOf(run, id);
    const held = caller.streams.get(key);
    const [received = 0] = rest;
    if (held) return this.#resume(held, link, wire, received);
    if (received > 0 || caller.dropped.has(key)) return discard(wire);
    // A resume of a stream that is unknown here was cut before any of it arrived.
    const fresh = new ResumableWire(wire, type === GreetingFrame.resume ? receivedFrame(0) : []);
    fresh.flush();
    this.#begin(caller, { ...run, id }, link, fresh);
  }

  async #resume(held: Held, link: Link, wire: Wire, received: number): Promise<void> {
    if (!held.request.isAllowed()) drop(held);
    if (held.wire.isOver || held.current.link === link) return discard(wire);
    held.current.link = link;
    held.wire.resume(wire, received);
  }

  #begin(caller: Caller, name: Run & { id: number }, link: Link, wire: ResumableWire): void {
    const key = keyOf(name, name.id);
    const current = { link };
    const stream = new ResumableStream(wire, "server", current);
    const held: Held = { ...name, wire, stream, current, request: this.serve(stream, link) };
    caller.streams.set(key, held);
    wire.on("detached", () => {
      const holdMs = Math.min((held.request.holdSec() ?? Infinity) * 1000, TIMEOUTS.detachedStream);
      held.outage = { since: Date.now(), expiresAt: performance.now() + holdMs };
      this.#reviewSoon();
    });
    wire.on("resumed", () => (held.outage = undefined));
    wire.once("over", (isByPeer) => {
      caller.streams.delete(key);
      if (!isByPeer) caller.dropped.add(key);
      const [oldest = ""] = caller.dropped;
      if (caller.dropped.size > MAX_DROPPED) caller.dropped.delete(oldest);
    });
  }

  #review(): void {
    clearTimeout(this.#timer);
    const holding = [...this.#callers.values()].filter((caller) => this.#reviewCaller(caller) > 0);
    if (holding.length > 0) this.#timer = setTimeout(this.#reviewSoon, CHECK_MS).unref();
  }

  /** Ends the detached streams that cannot or may not go on. Returns how many are left. */
  #reviewCaller({ streams }: Caller): number {
    let count = 0;
    let bytes = 0;
    // The smallest come first, so a shell outlasts a flood.
    for (const held of [...streams.values()].filter(({ outage }) => outage).sort((a, b) => sizeOf(a) - sizeOf(b))) {
      const fits = count < DETACHED_LIMITS.streams && bytes + sizeOf(held) <= DETACHED_LIMITS.bytes;
      const hasExpired = performance.now() >= (held.outage?.expiresAt ?? 0);
      if (!fits || hasExpired || this.presence.isGone(held) || !held.request.isAllowed()) {
        drop(held);
      } else {
        count++;
        bytes += sizeOf(held);
      }
    }
    return count;
  }
}

function keyOf({ instance }: Run, id: number): string {
  return `${id} ${instance}`;
}

function sizeOf({ wire, stream }: Held): number {
  return wire.heldBytes + stream.heldBytes;
}

function drop({ wire, stream }: Held): void {
  wire.end();
  stream.destroy();
}
