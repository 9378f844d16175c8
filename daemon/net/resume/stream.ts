import type { Duplex } from "node:stream";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { LaneBroker } from "../bulk/negotiator.js";
import type { Link } from "../link.js";
import { MeshStream } from "../stream.js";
import type { ResumableWire } from "./wire.js";

/** A stream that is detached, not ended, when its link is lost. It emits `detached` and `resumed`. */
export class ResumableStream extends MeshStream {
  /** Whether it ended because the wait for a new link ran out. */
  hasGivenUp = false;
  #resumedAt = -Infinity;

  /** `current.link` is kept up to date by whoever resumes the wire. */
  constructor(
    protected override readonly wire: ResumableWire,
    side: "caller" | "server",
    private readonly current: { readonly link: Link },
  ) {
    const lanes: LaneBroker = {
      offer: async (ask) => current.link.lanes?.offer(ask),
      answer: async (offer, reply) => (current.link.lanes ? current.link.lanes.answer(offer, reply) : void reply(null)),
    };
    super(wire, side, current.link.lanes && lanes);
    wire.on("detached", () => this.emit("detached"));
    wire.on("resumed", () => {
      this.#resumedAt = performance.now();
      this.emit("resumed");
    });
  }

  get isDetached(): boolean {
    return this.wire.isDetached;
  }

  /** Whether it has lacked a working link at any time in the last `ms`. */
  wasCutWithin(ms: number): boolean {
    if (this.wire.isOver) return false;
    // Timers fire before a machine that has slept finds out that its link is dead.
    const isSilent = this.current.link.silentMs > TIMEOUTS.linkSilence;
    return this.isDetached || isSilent || performance.now() - this.#resumedAt < ms;
  }
}

export function isDetached(stream: Duplex): boolean {
  return stream instanceof ResumableStream && stream.isDetached;
}

export function hasGivenUp(stream: Duplex): boolean {
  return stream instanceof ResumableStream && stream.hasGivenUp;
}

/** A deadline for the other end of `streams`. It starts again if one of them was cut meanwhile. */
export function streamTimeout(streams: Duplex | Duplex[], ms: number, onTimeout: () => void): NodeJS.Timeout {
  const wasCut = (stream: Duplex): boolean => stream instanceof ResumableStream && stream.wasCutWithin(ms);
  const timer: NodeJS.Timeout = setTimeout(() => ([streams].flat().some(wasCut) ? timer.refresh() : onTimeout()), ms);
  return timer;
}
