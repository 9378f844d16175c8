/** Takes incoming connections, and bounds the work that unknown keys can cause. */
import type { Endpoint, Incoming } from "@number0/iroh";
import { ignore, RateLimit } from "../../base/async.js";
import { MeshError } from "../../base/errors.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { KnownPeers } from "../link.js";
import { QuicLink } from "./link.js";

/** Beyond this many handshakes, a caller must first prove that it owns its address. */
const UNPROVEN_HANDSHAKES = 16;
/** Lets twenty people behind one router redeem at once. */
const HANDSHAKES_PER_SOURCE = 32;
const HANDSHAKES = 256;
const STRANGERS = 64;
const ATTEMPTS_PER_SOURCE = { burst: 120, periodMs: 10_000 };
const TRACKED_SOURCES = 1024;

export class Listener {
  readonly #handshakes = new Map<string, number>();
  readonly #attempts = new Map<string, RateLimit>();
  readonly #strangers = new Map<QuicLink, string>();
  #inProgress = 0;

  constructor(
    private readonly known: KnownPeers,
    private readonly onLink: (link: QuicLink) => void,
  ) {}

  /** Ends when the endpoint closes. */
  async serve(endpoint: Endpoint): Promise<void> {
    for (let incoming = await endpoint.acceptNext(); incoming; incoming = await endpoint.acceptNext()) {
      this.#accept(incoming).catch(ignore);
    }
  }

  async #accept(incoming: Incoming): Promise<void> {
    const [from, isProven] = await Promise.all([incoming.remoteAddr(), incoming.remoteAddrValidated()]);
    const address = from.addr ?? "";
    const isKnown = from.endpointId ? this.known.isKnown(from.endpointId) : this.known.isKnownAddress(address);
    // A known caller has a budget of its own, so a flood from its neighbours cannot lock it out.
    const source = from.endpointId ?? (isKnown ? address : address.replace(/:\d+$/, ""));
    const fromSource = this.#handshakes.get(source) ?? 0;

    // Forged packets must not use up the budget of the address that they claim.
    const mustProve = this.#inProgress >= UNPROVEN_HANDSHAKES && !from.endpointId;
    if (mustProve && !isProven) return incoming.retry();
    const isFull = fromSource >= HANDSHAKES_PER_SOURCE || (!isKnown && this.#inProgress >= HANDSHAKES);
    if (isFull || (!isKnown && !this.#attemptsOf(source).take())) return incoming.refuse();

    this.#count(source, 1);
    try {
      const link = new QuicLink(await (await incoming.accept()).connect(), "in");
      if (this.known.isKnown(link.peer)) link.trust();
      else this.#addStranger(link, source);
      this.onLink(link);
    } finally {
      this.#count(source, -1);
    }
  }

  #count(source: string, change: number): void {
    this.#inProgress += change;
    const count = (this.#handshakes.get(source) ?? 0) + change;
    if (count > 0) this.#handshakes.set(source, count);
    else this.#handshakes.delete(source);
  }

  #attemptsOf(source: string): RateLimit {
    if (this.#attempts.size >= TRACKED_SOURCES) this.#attempts.clear();
    const limit = this.#attempts.get(source) ?? new RateLimit(ATTEMPTS_PER_SOURCE.burst, ATTEMPTS_PER_SOURCE.periodMs);
    this.#attempts.set(source, limit);
    return limit;
  }

  #addStranger(link: QuicLink, source: string): void {
    const evict = (stranger: QuicLink): void => {
      this.#strangers.delete(stranger);
      if (!stranger.isTrusted) stranger.close(new MeshError("not_trusted", "This key is unknown here."));
    };
    // The oldest of the busiest source makes room, so idle strangers cannot keep a real redeemer out.
    if (this.#strangers.size >= STRANGERS) evict(this.#oldestOfBusiest() ?? link);
    this.#strangers.set(link, source);
    const timer = setTimeout(evict, TIMEOUTS.stranger, link);
    link.once("close", () => {
      clearTimeout(timer);
      this.#strangers.delete(link);
    });
  }

  #oldestOfBusiest(): QuicLink | undefined {
    const bySource = new Map<string, QuicLink[]>();
    for (const [link, source] of this.#strangers) bySource.set(source, [...(bySource.get(source) ?? []), link]);
    return [...bySource.values()].sort((a, b) => b.length - a.length)[0]?.[0];
  }
}
