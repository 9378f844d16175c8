import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../base/async.js";
import { MeshError, messageOf } from "../../base/errors.js";
import { LanDiscovery, lanName } from "../../net/mdns.js";
import { chooseRelays, type RelayChoice } from "../../net/relay/choice.js";
import type { Fleet } from "../fleet.js";

/** Binding again cuts every link, so it waits this long at most for requests in progress. */
const QUIET_WAIT = { stepMs: 100, steps: 50 };

/** Keeps the endpoint in step with this machine's key and the fleet's relays, and announces it on the LAN. */
export class Reachability {
  readonly lan: LanDiscovery | undefined;
  #change = Promise.resolve();
  #isRunning = false;

  constructor(private readonly fleet: Fleet) {
    const { trust, peers, network, settings } = fleet;
    trust.on("renewed", () => this.#enqueue(() => this.#rebind("This machine has started afresh with a new key.")));
    trust.on("changed", (before) => before === trust.roster || this.#enqueue(() => this.#followRoster()));
    if (!settings.mdns) return;
    const lan = (this.lan = new LanDiscovery((name, addresses) => {
      const id = trust.knownIds().find((known) => lanName(known) === name);
      if (id) peers.hint(id, { addresses, relayUrl: null });
    }));
    peers.on("missing", () => lan.query());
    network.on("moved", () => this.#announce());
  }

  async start(): Promise<void> {
    const { network, trust, settings, book } = this.fleet;
    await network.bind(trust.identity, this.#choice(), { setting: settings.port, kept: book.port });
    book.keepPort(network.port);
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
    if (this.#isRunning) this.lan?.announce(this.fleet.trust.id, this.fleet.network.port).catch(ignore);
  }

  #choice(): RelayChoice {
    const { trust, settings } = this.fleet;
    const urls = [...trust.roster.machines.values()].flatMap(({ relayUrl }) => relayUrl ?? []);
    return chooseRelays(settings.relay, urls);
  }

  #enqueue(change: () => Promise<void>): void {
    this.#change = this.#change
      .then(() => (this.#isRunning ? change() : undefined))
      .catch((error) => this.fleet.log.error(messageOf(error)));
  }

  async #followRoster(): Promise<void> {
    const { network } = this.fleet;
    if (this.#choice().usePublic === network.relays.usePublic) return network.setRelays(this.#choice());
    // The engine cannot drop the public service from a bound endpoint, nor add it.
    for (let step = 0; step < QUIET_WAIT.steps && (step < 3 || network.isBusy); step++) await sleep(QUIET_WAIT.stepMs);
    await this.#rebind("This machine is changing relays.");
  }

  async #rebind(why: string): Promise<void> {
    const { network, trust } = this.fleet;
    await network.rebind(trust.identity, this.#choice(), new MeshError("link_lost", why));
  }
}
