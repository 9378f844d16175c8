/** The resumable streams that this machine has opened. It is the caller that finds a new link, and that gives up. */
import { ignore, oncePerTurn } from "../../base/async.js";
import { MeshError } from "../../base/errors.js";
import type { Link } from "../link.js";
import { asResumable, discard, GreetingFrame, numbersFrame } from "./greeting.js";
import type { Detached, Presence, Run } from "./presence.js";
import { ResumableStream } from "./stream.js";
import { ResumableWire } from "./wire.js";

/** The wait is counted in ticks, so the time for which this machine sleeps or is stopped does not use it up. */
const TICK_MS = 250;
/** Data must flow within 3 s of the network's return, and each dial holds one of 24 places for 30 s. */
const TICKS_PER_DIAL = 6;

interface Opened {
  id: number;
  action: string | undefined;
  wire: ResumableWire;
  stream: ResumableStream;
  /** The link on which it runs, or on which it last asked to. */
  current: { link: Link };
  waitMs: number;
  outage?: { since: number; waitedMs: number };
}

interface Target extends Run {
  streams: Set<Opened>;
  /** The link on which it has been told which streams are still wanted. */
  toldOn: Link | undefined;
}

export class OutgoingStreams {
  readonly #targets = new Set<Target>();
  #lastId = 0;
  #ticks = 0;
  #ticker: NodeJS.Timeout | undefined;
  /** Once for all the streams of a link that has closed. */
  readonly #reviewSoon = oncePerTurn(() => this.#targets.forEach((target) => this.#reviewTarget(target)));

  constructor(private readonly presence: Presence) {
    presence.watch(this.#reviewSoon);
  }

  /** A stream that waits `waitMs` for a new link each time that it loses one. */
  async open(link: Link, waitMs: number, action?: string): Promise<ResumableStream> {
    const run = await this.presence.runOn(link);
    if (!run) throw new MeshError("machine_offline", "The connection closed before the request was sent.");
    const carrier = await link.openWire();
    const id = ++this.#lastId;
    const wire = new ResumableWire(asResumable(link, carrier), numbersFrame(GreetingFrame.open, id));
    const current = { link };
    const opened: Opened = { id, action, wire, stream: new ResumableStream(wire, "caller", current), current, waitMs };
    const target = this.#targetFor(run, link);
    target.streams.add(opened);
    wire.on("detached", () => {
      opened.outage ??= { since: Date.now(), waitedMs: 0 };
      this.#ticker ??= this.#startTicking();
      this.#reviewSoon();
    });
    wire.on("resumed", () => (opened.outage = undefined));
    wire.once("over", (isByPeer) => {
      target.streams.delete(opened);
      if (isByPeer) return;
      target.toldOn = undefined;
      this.#reviewSoon();
    });
    return opened.stream.once("close", () => {
      if (wire.isDetached && !isWanted(opened)) wire.end();
    });
  }

  detached(): Detached[] {
    return [...this.#targets].flatMap(({ peer, streams }) =>
      [...streams].flatMap(({ outage, action, wire, stream }) =>
        outage
          ? {
              peer,
              direction: "out" as const,
              since: outage.since,
              heldBytes: wire.heldBytes + stream.heldBytes,
              action,
            }
          : [],
      ),
    );
  }

  stop(): void {
    for (const { streams } of this.#targets) for (const { wire } of streams) wire.end();
    this.#targets.clear();
  }

  #targetFor(run: Run, link: Link): Target {
    for (const known of this.#targets) if (known.peer === run.peer && known.instance === run.instance) return known;
    const target = { ...run, streams: new Set<Opened>(), toldOn: link };
    this.#targets.add(target);
    return target;
  }

  #reviewTarget(target: Target): void {
    const isGone = this.presence.isGone(target);
    const link = this.presence.linkTo(target);
    // A stream that still has its wire may yet read why it ends.
    const detached = [...target.streams].filter(({ wire }) => !wire.hasCarrier);
    for (const opened of detached) {
      if (isGone || !isWanted(opened)) opened.wire.end();
      else if (link && link !== opened.current.link) void this.#resume(opened, link);
    }
    if (isGone && target.streams.size === 0) this.#targets.delete(target);
    if (link && link !== target.toldOn) this.#tell(target, link).catch(ignore);
  }

  async #resume(opened: Opened, link: Link): Promise<void> {
    const { wire, current } = opened;
    const lost = current.link;
    current.link = link;
    const carrier = await link.openWire().catch(ignore);
    const isStillDue = current.link === link && !wire.isOver;
    if (carrier && isStillDue) wire.askToResume(asResumable(link, carrier), opened.id);
    else if (carrier) await discard(carrier);
    // The link was full, so a later review tries it again.
    else if (isStillDue) current.link = lost;
  }

  /** The target ends the work of every stream that is left out. */
  async #tell(target: Target, link: Link): Promise<void> {
    target.toldOn = link;
    const carrier = await link.openWire();
    const ids = [...target.streams].map(({ id }) => id);
    await carrier.write(numbersFrame(GreetingFrame.keep, this.#lastId, ...ids)).finally(() => discard(carrier));
  }

  #startTicking(): NodeJS.Timeout {
    this.#ticks = 0;
    return setInterval(() => this.#tick(), TICK_MS).unref();
  }

  #tick(): void {
    const waiting = [...this.#targets].filter(({ streams }) => [...streams].some(({ outage }) => outage));
    for (const target of waiting) {
      for (const { outage, waitMs, wire, stream } of target.streams) {
        if (!outage || (outage.waitedMs += TICK_MS) < waitMs) continue;
        stream.hasGivenUp = true;
        wire.end();
      }
      if (this.#ticks % TICKS_PER_DIAL === 0 && !this.presence.linkTo(target)) this.presence.seek(target.peer);
    }
    this.#ticks++;
    this.#reviewSoon();
    if (waiting.length > 0) return;
    clearInterval(this.#ticker);
    this.#ticker = undefined;
  }
}

/**
 * A stream that was closed in good order still has its last bytes to deliver. One that was cancelled, or never
 * answered, is not sent again: its request might start work that nobody waits for.
 */
function isWanted({ stream, wire }: Opened): boolean {
  return !stream.destroyed || (stream.writableFinished && wire.received > 0);
}
