import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../base/async.js";
import { MeshError, messageOf } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import type { Network } from "../../net/link.js";
import { LanDiscovery, lanName } from "../../net/mdns.js";
import { chooseRelays, type RelayChoice } from "../../net/relay/choice.js";
import type { AddressBook } from "../../state/address-book.js";
import type { Settings } from "../../state/settings.js";
import type { Trust } from "../membership/trust.js";
import type { Peers } from "./peers.js";

/** Binding again cuts every link, so it waits this long at most for requests in progress. */
const IDLE_WAIT = { stepMs: 100, steps: 50 };

interface Dependencies {
  trust: Trust;
  network: Network;
  peers: Peers;
  book: AddressBook;
  settings: Settings;
  log: Log;
}

/** Keeps the endpoint in step with this machine's key and the fleet's relays, and announces it on the LAN. */
export class Reachability {
  readonly lan: LanDiscovery | undefined;
  #change = Promise.resolve();
  #isRunning = false;

  constructor(private readonly deps: Dependencies) {
    const { trust, peers, network, settings } = deps;
    trust.on("renewed", () => this.#enqueue(() => this.#rebind("This machine has started afresh with a new key.")));
    trust.on("changed", (before) => {
      if (before !== trust.roster) this.#enqueue(() => this.#followRoster());
    });
    if (!settings.mdns) return;
    this.lan = new LanDiscovery((name, addresses) => {
      const id = trust.knownIds().find((known) => lanName(known) === name);
      if (id) peers.hint(id, { addresses, relayUrl: null });
    });
    peers.on("missing", () => this.lan?.query());
    network.on("moved", () => this.#announce());
  }

  async start(): Promise<void> {
    const { network, trust, settings, book } = this.deps;
    await network.bind(trust.identity, this.#choice(), { setting: settings.port, kept: book.port });
    book.setPort(network.port);
    this.#isRunning = true;
    // Loading the mDNS library can wait until the daemon is ready.
    setTimeout(() => this.#announce(), 50);
  }

  stop(): void {
    this.#isRunning = false;
    this.lan?.stop();
  }

  /** Resolves when the endpoint matches the key and the roster. */
  settled(): Promise<void> {
    return this.#change;
  }

  #announce(): void {
    if (this.#isRunning) this.lan?.announce(this.deps.trust.id, this.deps.network.port).catch(ignore);
  }

  #choice(): RelayChoice {
    const { trust, settings } = this.deps;
    const urls = [...trust.roster.machines.values()].flatMap(({ relayUrl }) => relayUrl ?? []);
    return chooseRelays(settings, urls);
  }

  #enqueue(change: () => Promise<void>): void {
    this.#change = this.#change
      .then(() => (this.#isRunning ? change() : undefined))
      .catch((error) => this.deps.log.error(messageOf(error)));
  }

  async #followRoster(): Promise<void> {
    const { network } = this.deps;
    if (this.#choice().usePublic === network.relays.usePublic) return network.setRelays(this.#choice());
    // The engine cannot drop the public service from a bound endpoint, nor add it.
    for (let step = 0; step < IDLE_WAIT.steps && (step < 3 || network.openStreams > 0); step++)
      await sleep(IDLE_WAIT.stepMs);
    await this.#rebind("This machine is changing relays.");
  }

  async #rebind(why: string): Promise<void> {
    const { network, trust } = this.deps;
    await network.rebind(trust.identity, this.#choice(), new MeshError("link_lost", why));
  }
}
