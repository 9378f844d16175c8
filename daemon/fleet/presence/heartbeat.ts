/** Pings over QUIC datagrams, which show whether a link is alive, how far away it is, and whether rosters differ. */
import { EventEmitter } from "node:events";
import { z } from "zod";
import { nextEvent } from "../../base/async.js";
import { MeshError, tryParseJson } from "../../base/errors.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { Link } from "../../net/link.js";

/** In a large fleet idle links are pinged less often: this much apart for each peer. */
const IDLE_MS = { perPeer: 100, max: 9000 };
/** The end that pinged last waits this much longer, so the two alternate and a link costs one exchange an interval. */
const ALTERNATE_MS = 250;
/** While a ping is unanswered. */
const RETRY_MS = { min: 500, max: 1500 };

/** With its headers, nearly the 1,200 bytes that QUIC needs a path to carry. */
const PADDED_BYTES = 1120;

/** What a heartbeat reports, apart from its ping or pong. */
const Report = z.object({
  /** The sender's roster digest, for machines of its fleet. */
  roster: z.string().max(64).optional(),
  /** The address at which the sender sees the receiver. */
  seenAt: z.string().max(64).optional(),
  /** Duplicate identity: the sender is connected to two daemons with the receiver's key. */
  twin: z.boolean().optional(),
});
const Beat = Report.extend({
  ping: z.number().optional(),
  pong: z.number().optional(),
  clock: z.number().optional(),
  /** The sender no longer trusts the receiver's key, and is about to close the link. */
  parting: z.boolean().optional(),
});

export type Report = z.infer<typeof Report>;

export function pingIntervalMs(peerCount: number, isBusy: boolean): number {
  return Math.max(TIMEOUTS.heartbeat, isBusy ? 0 : Math.min(IDLE_MS.perPeer * peerCount, IDLE_MS.max));
}

/** A late answer more often means a busy peer than a lost packet, and more pings would make it later still. */
export function retryGapMs(intervalMs: number, rttMs = 0): number {
  return Math.min(Math.max((RETRY_MS.min * intervalMs) / TIMEOUTS.heartbeat, 2 * rttMs), RETRY_MS.max);
}

interface HeartbeatEvents {
  report: [Report];
  pong: [];
  /** Pings have begun to go unanswered. */
  silent: [];
  /** About once a second while the link is suspect. */
  suspect: [];
  closing: [];
}

export class Heartbeat extends EventEmitter<HeartbeatEvents> {
  rttMs: number | undefined;
  /** How far the peer's clock is ahead of ours. Shown by `doctor`; never used to decide trust. */
  skewMs: number | undefined;
  #intervalMs = TIMEOUTS.heartbeat;
  #unanswered = 0;
  #pongAt = -Infinity;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly link: Link,
    private readonly ownReport: () => Report,
    private readonly peerCount: () => number,
  ) {
    super();
    this.setMaxListeners(0);
    link.on("datagram", (bytes) => this.#receive(bytes));
    link.on("busy", () => {
      if (this.#intervalMs > TIMEOUTS.heartbeat && this.#unanswered === 0) this.#schedule(TIMEOUTS.heartbeat);
    });
    link.once("close", () => clearTimeout(this.#timer));
    this.#tick();
  }

  /** Silent for longer than a healthy link ever is. */
  get isSuspect(): boolean {
    return this.link.silentMs > this.#intervalMs + RETRY_MS.min + 2 * (this.rttMs ?? 0);
  }

  ping(): void {
    this.#send({ ping: performance.now() });
  }

  /** Best effort: a peer that misses this learns from the close. */
  sendClosing(): void {
    this.#send({ parting: true });
  }

  /** Whether the peer answers within `ms`. */
  probe(ms: number): Promise<boolean> {
    const answered = nextEvent(this, "pong", ms);
    const again = setInterval(() => this.ping(), RETRY_MS.min / 2);
    this.ping();
    return answered.finally(() => clearInterval(again));
  }

  #tick(): void {
    if (this.link.isClosed) return;
    // After a sleep or a stall of our own, the peer gets a chance to answer first.
    const leftMs = this.#intervalMs + TIMEOUTS.linkSilence - this.link.silentMs;
    if (leftMs < 0 && this.#unanswered > 0) return this.link.close(new MeshError("link_lost", "The link fell silent."));
    this.#unanswered++;
    if (this.#unanswered === 4) this.emit("silent");
    if (this.#unanswered % 2 === 0 && this.isSuspect) this.emit("suspect");
    this.ping();
    const gapMs = retryGapMs(pingIntervalMs(this.peerCount(), this.link.openStreams > 0), this.rttMs);
    this.#schedule(Math.min(gapMs, Math.max(leftMs, RETRY_MS.min)));
  }

  #scheduleNext(extraMs: number): void {
    this.#intervalMs = pingIntervalMs(this.peerCount(), this.link.openStreams > 0);
    this.#schedule(this.#intervalMs + extraMs);
  }

  #schedule(ms: number): void {
    clearTimeout(this.#timer);
    if (!this.link.isClosed) this.#timer = setTimeout(() => this.#tick(), ms);
  }

  #send(beat: z.infer<typeof Beat>): void {
    const text = JSON.stringify({ ...beat, ...this.ownReport() });
    // On a path that passes only small packets, streams hang. It must fall silent, so that they resume by the relay.
    this.link.sendDatagram(Buffer.from(this.link.resumableStreams > 0 ? text.padEnd(PADDED_BYTES) : text));
  }

  #receive(bytes: Buffer): void {
    const beat = Beat.safeParse(tryParseJson(bytes.toString())).data;
    if (!beat) return;
    if (beat.parting) {
      this.emit("closing");
      return;
    }
    if (beat.ping !== undefined) {
      this.#send({ pong: beat.ping, clock: Date.now() });
      // A peer of a release that does not alternate must still be pinged now and then, for the round trip.
      const isFresh = performance.now() - this.#pongAt < 2 * this.#intervalMs;
      if (this.#unanswered === 0 && isFresh) this.#scheduleNext(0);
    }
    const rtt = performance.now() - (beat.pong ?? Infinity);
    if (rtt >= 0 && rtt < TIMEOUTS.heartbeat + TIMEOUTS.linkSilence) {
      this.rttMs = rtt;
      this.#pongAt = performance.now();
      this.skewMs = beat.clock === undefined ? undefined : beat.clock + rtt / 2 - Date.now();
      this.#unanswered = 0;
      this.#scheduleNext(ALTERNATE_MS);
      this.emit("pong");
    }
    this.emit("report", beat);
  }
}
