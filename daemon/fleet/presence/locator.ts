import type { MachineId } from "../../../certs/identity.js";
import { ignore } from "../../base/async.js";
import { callOn } from "../../rpc/call.js";
import type { AddressBook } from "../../state/address-book.js";
import type { Trust } from "../membership/trust.js";
import { locate, type Located } from "./api.js";
import type { Peers } from "./peers.js";

/** Batches the machines that go missing at about the same time into one request. */
const BATCH_MS = 250;
const PEERS_ASKED = 2;

/** Finds a machine that has moved by asking the machines that can be reached. */
export class Locator {
  readonly #missing = new Set<MachineId>();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly trust: Trust,
    private readonly peers: Peers,
    private readonly book: AddressBook,
  ) {
    peers.on("missing", (id) => {
      if (trust.fleetPeer(id)) this.#missing.add(id);
      if (!this.#timer) this.#timer = setTimeout(() => this.#ask(), BATCH_MS);
    });
  }

  addressesOf(ids: readonly MachineId[]): Located {
    return ids.flatMap((id) => {
      const { addresses, relayUrl } = this.book.get(id);
      return this.trust.fleetPeer(id) ? { id, addresses, relayUrl } : [];
    });
  }

  learn(located: Located): void {
    for (const { id, ...addresses } of located) if (this.trust.fleetPeer(id)) this.peers.hint(id, addresses);
  }

  #ask(): void {
    const ids = [...this.#missing].filter((id) => !this.peers.get(id)?.session);
    this.#missing.clear();
    this.#timer = undefined;
    const sessions = ids.length > 0 ? this.peers.someFleetSessions(PEERS_ASKED) : [];
    for (const { link } of sessions) {
      link
        .open()
        .then((stream) => callOn(stream, locate, { ids }))
        .then(({ located }) => this.learn(located), ignore);
    }
  }
}
