/** The cap that a relay's owner sets on all its traffic to and from machines outside the fleet. */
import { Transform } from "node:stream";
import { RateLimit } from "../../base/async.js";

/** Timers are late, so a lane may catch up by this much. */
const BURST_MS = 50;

export class GuestRate {
  readonly #packets: RateLimit;
  /** When everything that has been let through will have been paid for. */
  #paidAt = 0;

  constructor(private readonly bytesPerSec: number) {
    this.#packets = new RateLimit(bytesPerSec, 1000);
  }

  /** Whether a packet may pass. Packets never wait for lanes, since they carry the lanes' confirmations. */
  takePacket(bytes: number): boolean {
    if (!this.#packets.take(bytes)) return false;
    this.#charge(bytes);
    return true;
  }

  /** Slows one direction of a lane. All lanes wait in one queue, and so share the rate. */
  throttle(): Transform {
    return new Transform({
      transform: (chunk: Buffer, _encoding, pass) => {
        const waitMs = this.#charge(chunk.length);
        if (waitMs > 0) setTimeout(pass, waitMs, null, chunk);
        else pass(null, chunk);
      },
    });
  }

  #charge(bytes: number): number {
    const now = performance.now();
    this.#paidAt = Math.max(this.#paidAt, now - BURST_MS) + (1000 * bytes) / this.bytesPerSec;
    return this.#paidAt - now;
  }
}
