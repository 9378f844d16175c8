/**
 * Tells each machine of the fleet the address at which it is seen, and gives the engine those that this machine is
 * told. That is what lets two machines behind NATs connect directly. (The public relays do the same by a QUIC
 * extension that the engine's binding cannot serve.)
 */
import { lookup } from "node:dns/promises";
import { parseSocketAddress } from "../../../certs/addresses.js";
import type { MachineId } from "../../../certs/identity.js";
import { ignore } from "../../base/async.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { Link, Network } from "../../net/link.js";
import { hostOf, localAddresses } from "../../net/path.js";
import type { Trust } from "../membership/trust.js";
import type { Peers } from "./peers.js";

/** A NAT that gives each flow its own port yields a useless address for every peer. */
const MAX_ADDRESSES = 3;
/** After a move, the path to a relay's host takes a moment to form. Asking this often gets the first answer that counts. */
const ASK_AGAIN_MS = [100, 250, 500, 1000, 1500, 2000];

export class PublicAddress {
  /** Addresses other than its own interfaces' at which this machine has been seen, by who saw it. */
  readonly reports = new Map<MachineId, string>();
  /** Most heartbeats repeat the last report, and checking one means listing every interface. */
  #lastHeard = new WeakMap<Link, string>();
  #declared: string[] = [];
  #declaredUrl: string | undefined;
  #nextLookup: NodeJS.Timeout | undefined;
  #timers: NodeJS.Timeout[] = [];

  constructor(
    private readonly trust: Trust,
    private readonly peers: Peers,
    private readonly network: Network,
  ) {
    peers.reporters.push((link) => {
      const route = trust.fleetPeer(link.peer) && link.route();
      return route && !route.isRelay ? { seenAt: route.address } : {};
    });
    peers.on("report", ({ link }, { seenAt }) => this.#heard(link, seenAt));
    peers.on("session", ({ link }) => {
      if (this.#isRelayHost(link.peer)) this.#askSoon();
    });
    network.on("moved", () => {
      this.#lastHeard = new WeakMap();
      this.#askSoon();
    });
  }

  /** A relay's host is at its URL, even where its provider puts a NAT in front of it. The name may move, or fail at boot. */
  async declare(url: string | undefined): Promise<void> {
    const isRepeat = url === this.#declaredUrl;
    this.#declaredUrl = url;
    clearTimeout(this.#nextLookup);
    if (url) this.#nextLookup = setTimeout(() => void this.declare(url), TIMEOUTS.relayLookup).unref();
    const found = url ? await lookup(new URL(url).hostname.replace(/[[\]]/g, ""), { all: true }).catch(() => []) : [];
    if (url !== this.#declaredUrl || (isRepeat && found.length === 0)) return;
    this.#declared = found
      .slice(0, 2)
      .map(({ address, family }) => `${family === 6 ? `[${address}]` : address}:${this.network.port}`);
    this.#publish();
  }

  #heard(link: Link, address: string | undefined): void {
    if (!address || address === this.#lastHeard.get(link)) return;
    const { peer } = link;
    if (!this.trust.fleetPeer(peer) || !parseSocketAddress(address)) return;
    this.#lastHeard.set(link, address);
    if (address === this.reports.get(peer)) return;
    if (isOwnAddress(address) && !this.reports.has(peer)) return;
    this.reports.delete(peer);
    if (!isOwnAddress(address)) this.reports.set(peer, address);
    this.#publish();
  }

  #publish(): void {
    for (const peer of this.reports.keys()) if (!this.peers.get(peer)) this.reports.delete(peer);
    const newestFirst = [...this.reports].reverse();
    const ranked = newestFirst.sort(([a], [b]) => Number(this.#isRelayHost(b)) - Number(this.#isRelayHost(a)));
    const reported = [...new Set(ranked.map(([, address]) => address))].slice(0, MAX_ADDRESSES);
    const declared = this.#declared.filter((address) => !isOwnAddress(address));
    this.network.setExternalAddresses([...declared, ...reported]).catch(ignore);
  }

  #isRelayHost(id: MachineId): boolean {
    return this.trust.fleetPeer(id)?.relayUrl !== undefined;
  }

  #askSoon(): void {
    this.#timers.forEach(clearTimeout);
    const ask = (): void => {
      for (const { link, heartbeat } of this.peers.fleetSessions()) if (this.#isRelayHost(link.peer)) heartbeat.ping();
    };
    this.#timers = ASK_AGAIN_MS.map((ms) => setTimeout(ask, ms));
  }
}

function isOwnAddress(socketAddress: string): boolean {
  const host = hostOf(socketAddress);
  return host !== undefined && (host.startsWith("127.") || localAddresses().some(({ address }) => address === host));
}
