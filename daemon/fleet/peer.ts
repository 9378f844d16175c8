import { EventEmitter } from "node:events";
import type { MachineId } from "../../certs/identity.js";
import { MeshError } from "../api/errors.js";
import { within } from "../async.js";
import type { Link } from "../net/link.js";
import type { Heartbeat } from "./heartbeat.js";

/** A link on which hellos have been exchanged. */
export interface Session {
  link: Link;
  heartbeat: Heartbeat;
  /** Which run of the peer's daemon this is. */
  instance: string;
}

const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 30_000;
/** A dial cannot be cancelled and resends ever more rarely, so an urgent caller starts a fresh one beside it. */
const MIN_DIAL_GAP_MS = 400;
const MAX_DIALS = 12;
/** Long enough for both ends to agree on which of two links to use. */
const SPARE_LINK_MS = 5000;

/** Keeps one known machine connected. */
export class Peer extends EventEmitter<{ settled: [] }> {
  /** Why the peer last turned us away, if it did. */
  refusal: MeshError | undefined;
  /** When two daemons last answered with this key at once. */
  twinSeenAt: number | undefined;
  #sessions: Session[] = [];
  #dials = 0;
  #dialledAt = -Infinity;
  #retryMs = FIRST_RETRY_MS;
  #timer: NodeJS.Timeout | undefined;
  #isDropped = false;

  constructor(
    readonly id: MachineId,
    /** Of two links made at once, both ends keep the one in this direction. */
    private readonly preferred: Link["direction"],
    private readonly connect: () => Promise<void>,
  ) {
    super();
    this.setMaxListeners(0);
  }

  get session(): Session | undefined {
    return this.#sessions[0];
  }

  sessionOn(link: Link): Session | undefined {
    return this.#sessions.find((session) => session.link === link);
  }

  add(session: Session): void {
    const current = this.session;
    this.refusal = undefined;
    clearTimeout(this.#timer);
    const openedAt = performance.now();
    session.heartbeat.on("silent", () => this.session === session && this.dial());
    session.link.once("close", (reason) => {
      this.#sessions = this.#sessions.filter((other) => other !== session);
      if (performance.now() - openedAt > SPARE_LINK_MS) this.#retryMs = FIRST_RETRY_MS;
      if (this.session) return;
      if (reason?.is("removed", "trust_lapsed")) this.dial({ urgent: true });
      else this.#retryLater();
    });

    const isDuplicate = current?.instance === session.instance && !current.heartbeat.isSuspect;
    const keepsCurrent =
      isDuplicate && current.link.direction === this.preferred && session.link.direction !== this.preferred;
    this.#sessions.splice(keepsCurrent ? 1 : 0, 0, session);
    if (current && current.instance !== session.instance) void this.#retireOldRun(current);
    else if (current) this.#retireWhenIdle(keepsCurrent ? session : current);
    for (const extra of this.#sessions.slice(4)) extra.link.close(superseded());
    this.emit("settled");
  }

  /** A session that is answering, or undefined when there is none within `ms`. Nothing has been sent either way. */
  async reach(ms: number): Promise<Session | undefined> {
    const current = this.session;
    if (current && !current.heartbeat.isSuspect) return current;
    let onSettled = (): void => {};
    const settled = new Promise<void>((resolve) => {
      this.once("settled", (onSettled = resolve));
      void current?.heartbeat.probe(ms).then((isAlive) => isAlive && resolve());
    });
    this.dial();
    const again = setInterval(() => this.dial(), 1000);
    await within(ms, settled);
    clearInterval(again);
    this.off("settled", onSettled);
    return this.session?.heartbeat.isSuspect ? undefined : this.session;
  }

  dial({ urgent = false } = {}): void {
    const isTooSoon = !urgent && performance.now() - this.#dialledAt < MIN_DIAL_GAP_MS;
    if (this.#isDropped) return;
    if (!this.session) this.#retryLater();
    if (isTooSoon || this.#dials >= (urgent ? 2 : 1) * MAX_DIALS) return;
    this.#dials++;
    this.#dialledAt = performance.now();
    this.connect()
      .catch((error: unknown) => {
        if (!(error instanceof MeshError) || error.is("machine_offline", "link_lost")) return;
        this.refusal = error;
        this.emit("settled");
      })
      .finally(() => this.#dials--);
  }

  /** Something has changed that may bring the peer within reach. */
  wake(): void {
    this.#retryMs = FIRST_RETRY_MS;
    if (this.session) this.session.heartbeat.ping();
    else this.dial({ urgent: true });
  }

  /** Stops dialling, and returns the links for the caller to close. */
  drop(): Link[] {
    this.#isDropped = true;
    clearTimeout(this.#timer);
    this.emit("settled");
    return this.#sessions.map((session) => session.link);
  }

  #retryLater(): void {
    clearTimeout(this.#timer);
    if (this.#isDropped) return;
    // The jitter keeps two machines from dialling each other in step.
    this.#timer = setTimeout(() => this.dial(), this.#retryMs * (1 + Math.random() / 4));
    this.#retryMs = Math.min(2 * this.#retryMs, LAST_RETRY_MS);
  }

  /** The peer has restarted, unless its old run still answers: then its state folder has been copied. */
  async #retireOldRun(old: Session): Promise<void> {
    if (await old.heartbeat.probe(1000)) {
      this.twinSeenAt = Date.now();
      this.#retireWhenIdle(old);
    } else {
      old.link.close(superseded());
    }
  }

  #retireWhenIdle(spare: Session): void {
    const timer = setInterval(() => {
      if (this.session === spare) clearInterval(timer);
      else if (spare.link.openStreams === 0) spare.link.close(superseded());
    }, SPARE_LINK_MS);
    spare.link.once("close", () => clearInterval(timer));
  }
}

function superseded(): MeshError {
  return new MeshError("link_lost", "A newer link has replaced this one.");
}
