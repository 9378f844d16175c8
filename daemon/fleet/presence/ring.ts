import type { MachineId } from "../../../certs/identity.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { AddressBook } from "../../state/address-book.js";
import type { Trust } from "../membership/trust.js";
import type { Peers } from "./peers.js";
import { successorsOf } from "./topology.js";

/** Keeps a worker of a large fleet linked to the next one that is online. topology.ts says why. */
export class Ring {
  #successors: MachineId[] = [];
  /** How many of them to dial. It doubles while none of those answers. */
  #width = 1;
  /** Those whose addresses have been asked for since the last slow round. */
  readonly #askedFor = new Set<MachineId>();
  #timers: NodeJS.Timeout[] = [];

  constructor(
    private readonly trust: Trust,
    private readonly peers: Pick<Peers, "get" | "emit" | "setNeighbours">,
    private readonly book: Pick<AddressBook, "get">,
  ) {
    trust.on("changed", () => this.#timers.length > 0 && this.#followRoster());
  }

  start(): void {
    this.#timers = [
      setInterval(() => this.#review(), TIMEOUTS.ringStep),
      setInterval(() => this.#askedFor.clear(), TIMEOUTS.longestRedial),
    ];
    this.#followRoster();
  }

  stop(): void {
    this.#timers.splice(0).forEach(clearInterval);
  }

  #followRoster(): void {
    const { roster, self } = this.trust;
    this.#successors = self ? successorsOf(roster, self) : [];
    this.#choose();
  }

  #review(): void {
    if (this.#successors.length === 0) return;
    this.#width = Math.min(2 * this.#width, this.#countToNearestLinked());
    this.#choose();
    // Addresses are learnt ahead of need, because the ring matters most when no member is left to ask.
    for (const id of this.#successors) {
      if (this.book.get(id).addresses.length > 0 || this.#askedFor.has(id)) continue;
      this.#askedFor.add(id);
      this.peers.emit("missing", id);
    }
  }

  /** Those before the nearest that is linked are still dialled, so a worker that returns gets its place back. */
  #choose(): void {
    this.peers.setNeighbours(this.#successors.slice(0, Math.min(this.#width, this.#countToNearestLinked())));
  }

  #countToNearestLinked(): number {
    const index = this.#successors.findIndex((id) => this.peers.get(id)?.session);
    return index < 0 ? this.#successors.length : index + 1;
  }
}
