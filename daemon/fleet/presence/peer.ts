import { EventEmitter } from "node:events";
import type { MachineId } from "../../../certs/identity.js";
import { nextEvent, RateLimit } from "../../base/async.js";
import { MeshError } from "../../base/errors.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { Link } from "../../net/link.js";
import type { Hello } from "./api.js";
import type { Heartbeat } from "./heartbeat.js";

/** A link on which hellos have been exchanged. */
export interface Session {
  link: Link;
  heartbeat: Heartbeat;
  /** Which run of the peer's daemon this is. */
  instance: string;
}

const FIRST_RETRY_MS = 500;
/** A dial cannot be cancelled and resends ever more rarely, so an urgent caller starts a fresh one beside it. */
const MIN_DIAL_GAP_MS = 400;
const MAX_DIALS = 12;
/** How long a link that has already been silent too long gets to answer. */
const STALE_PROBE_MS = 800;
/** How long a link outlasts the trust in its key, so that requests on it hear why they end. A distant one gets longer. */
const CLOSE_DELAY_MS = { min: 300, max: 1000 };

/**
 * Keeps one known machine connected, by exactly one link: the engine punches holes for only one connection to a peer,
 * and after a change of address any other is left with no path.
 */
export class Peer extends EventEmitter<{ settled: []; sought: [] }> {
  /** Why the peer last refused this machine, if it did. */
  refusal: MeshError | undefined;
  /** Whether its last link ended with its daemon stopping. */
  hasStopped = false;
  /** Whether it is dialled whenever it has no link. One that is not may still dial this machine. */
  isNeeded = false;
  #sessions: Session[] = [];
  #dials = 0;
  #attempts = 0;
  #dialledAt = -Infinity;
  #retryMs = FIRST_RETRY_MS;
  #timer: NodeJS.Timeout | undefined;
  #isDropped = false;
  #pendingHellos = 0;
  #connectedAt = 0;
  #linkedAt = -Infinity;
  #duplicates: Session[] = [];
  /** Bounds the redials to a peer that accepts a link and then ends its trust again. */
  readonly #redialLimit = new RateLimit(1, TIMEOUTS.crossedLinks);

  constructor(
    readonly id: MachineId,
    /** Of two links made at once, both ends keep the one in this direction. */
    private readonly preferred: Link["direction"],
    /** `attempt` counts the dials since the last session. */
    private readonly connect: (attempt: number) => Promise<void>,
  ) {
    super();
    this.setMaxListeners(0);
  }

  get session(): Session | undefined {
    return this.#sessions[0];
  }

  get isAnswering(): boolean {
    return this.session !== undefined && !this.session.heartbeat.isSuspect;
  }

  /** Whether two daemons are answering with this key. */
  get hasDuplicateIdentity(): boolean {
    return new Set(this.#duplicates.filter(({ link }) => !link.isClosed).map(({ instance }) => instance)).size > 1;
  }

  /** Whether it has just been heard from on a link that is not yet a session. */
  get isForming(): boolean {
    return this.#pendingHellos > 0 || performance.now() - this.#linkedAt < TIMEOUTS.reach;
  }

  /** Call when a handshake with it completes, whichever side dialled. */
  noteLink(): void {
    this.#linkedAt = performance.now();
  }

  sessionOn(link: Link): Session | undefined {
    return this.#sessions.find((session) => session.link === link);
  }

  sessionWith(instance: string): Session | undefined {
    return this.#sessions.find((session) => session.instance === instance);
  }

  /** Sends the hello on a link that this machine dialled, or closes the link if another came first. */
  async handshakeIfNeeded(link: Link, sendHello: () => Promise<void>): Promise<void> {
    if (this.isAnswering || this.#pendingHellos > 0) return link.close(superseded());
    // The new link shows that the network is back, which the old one, resending ever more rarely, has yet to find.
    if (this.session && isReplaceable(this.session.link)) this.session.link.close(superseded());
    this.#pendingHellos++;
    await sendHello().finally(() => this.#pendingHellos--);
  }

  /** Whether a hello on a new link should be refused in favour of a link that is open or being opened. */
  isDuplicate({ instance, isConnected }: Hello): boolean {
    const existing = this.sessionWith(instance);
    if (!existing) return !this.session && this.#pendingHellos > 0 && this.preferred === "out";
    return isConnected === true || performance.now() - this.#connectedAt < TIMEOUTS.crossedLinks;
  }

  add(session: Session): void {
    const current = this.session;
    this.refusal = undefined;
    this.#attempts = 0;
    clearTimeout(this.#timer);
    const openedAt = performance.now();
    this.#connectedAt = openedAt;
    session.heartbeat.on("silent", () => {
      if (this.session === session) this.dial();
    });
    session.heartbeat.on("suspect", () => {
      if (this.session === session && isReplaceable(session.link)) this.seek();
    });
    const end = (reason: MeshError | undefined): void => {
      if (!this.#sessions.includes(session)) return;
      this.#sessions = this.#sessions.filter((other) => other !== session);
      if (performance.now() - openedAt > TIMEOUTS.crossedLinks) this.#retryMs = FIRST_RETRY_MS;
      if (this.session) return;
      this.hasStopped = reason?.is("daemon_stopping") ?? false;
      // The answer to a new hello says why, and brings the records that prove it.
      if (reason?.is("removed", "trust_lapsed", "not_trusted") && this.#redialLimit.take()) this.dial({ urgent: true });
      else this.#retryLater();
    };
    session.link.once("close", end);
    // A request that crossed the close would have an unknown outcome, so no more are sent on this link.
    session.heartbeat.once("closing", () => {
      const reason = new MeshError("not_trusted", "Trust on this link has ended.");
      end(reason);
      setTimeout(() => session.link.close(reason), CLOSE_DELAY_MS.max);
    });

    const earlier = this.#sessions;
    this.#sessions = [session, ...earlier];
    for (const old of earlier) if (old.instance === session.instance) old.link.close(superseded());
    if (current && current.instance !== session.instance) void this.#closeIfRestarted(current);
    for (const extra of this.#sessions.slice(4)) extra.link.close(superseded());
    this.emit("settled");
  }

  /** A session that is answering, or undefined when there is none within `ms`. Nothing has been sent either way. */
  async reach(ms: number): Promise<Session | undefined> {
    const current = this.session;
    if (this.isAnswering) return current;
    const settled = nextEvent(this, "settled", ms);
    const probed = current?.heartbeat.probe(Math.min(ms, STALE_PROBE_MS)).then((isAlive) => {
      // While a link exists, the engine sends new dials only along that link's path.
      if (!isAlive && current.link.openStreams === 0)
        current.link.close(new MeshError("link_lost", "The link fell silent."));
      return isAlive || settled;
    });
    this.dial();
    const again = setInterval(() => this.dial(), 1000);
    await Promise.race([settled, probed ?? settled]);
    clearInterval(again);
    return this.isAnswering ? this.session : undefined;
  }

  dial({ urgent = false } = {}): void {
    // A link made during a hello would only be closed again.
    const isTooSoon = !urgent && (this.#pendingHellos > 0 || performance.now() - this.#dialledAt < MIN_DIAL_GAP_MS);
    if (this.#isDropped) return;
    if (!this.session) this.#retryLater();
    if (isTooSoon || this.#dials >= (urgent ? 2 : 1) * MAX_DIALS) return;
    this.#dials++;
    this.#dialledAt = performance.now();
    this.connect(this.#attempts++)
      .catch((error: unknown) => {
        if (!(error instanceof MeshError) || error.is("machine_offline", "link_lost")) return;
        this.refusal = error;
        this.emit("settled");
      })
      .finally(() => this.#dials--);
  }

  /** Streams are waiting for it. */
  seek(): void {
    this.emit("sought");
    this.dial({ urgent: this.#pendingHellos === 0 });
  }

  /** Something has changed that may bring the peer within reach. */
  wake(): void {
    this.#retryMs = FIRST_RETRY_MS;
    this.session?.heartbeat.ping();
    if (!this.isAnswering && this.isNeeded) this.dial({ urgent: true });
  }

  /** Closes an idle link that this machine made. One that the peer made is left, since the peer may need it. */
  hangUp(): void {
    const link = this.session?.link;
    if (link?.direction !== "out" || link.openStreams > 0) return;
    if (performance.now() - this.#connectedAt < TIMEOUTS.crossedLinks) return;
    link.close(new MeshError("link_lost", "The link is no longer needed."));
  }

  /** Stops dialling. */
  drop(): void {
    this.#isDropped = true;
    clearTimeout(this.#timer);
    this.emit("settled");
  }

  /** Its key is no longer known here: tells it so, and then closes its links. */
  disconnect(reason: MeshError): void {
    this.drop();
    for (const { link, heartbeat } of this.#sessions) {
      heartbeat.sendClosing();
      const waitMs = Math.min(CLOSE_DELAY_MS.min + 2 * (heartbeat.rttMs ?? 0), CLOSE_DELAY_MS.max);
      setTimeout(() => link.close(reason), waitMs);
    }
  }

  #retryLater(): void {
    clearTimeout(this.#timer);
    if (this.#isDropped || !this.isNeeded) return;
    // The jitter keeps two machines from dialling each other in step.
    this.#timer = setTimeout(() => this.dial(), this.#retryMs * (1 + Math.random() / 4));
    this.#retryMs = Math.min(2 * this.#retryMs, TIMEOUTS.longestRedial);
  }

  /** The peer has restarted, unless its old run still answers: then its state folder has been copied. */
  async #closeIfRestarted(old: Session): Promise<void> {
    if (await old.heartbeat.probe(1000)) {
      this.#duplicates = [...this.#sessions];
      // Work keeps going to the one that was here first.
      this.#sessions.sort((a, b) => Number(b === old) - Number(a === old));
      for (const { heartbeat } of this.#sessions) heartbeat.ping();
    } else {
      old.link.close(superseded());
    }
  }
}

/** It carries streams, and none of them would end with it. */
function isReplaceable({ openStreams, resumableStreams }: Link): boolean {
  return openStreams > 0 && openStreams === resumableStreams;
}

export function superseded(): MeshError {
  return new MeshError("link_lost", "Another link has taken this one's place.");
}
