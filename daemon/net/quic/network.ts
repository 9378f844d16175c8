import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Endpoint, EndpointAddr, EndpointId, type WatchHandle } from "@number0/iroh";
import { MAX_ADDRESSES, parseSocketAddress } from "../../../certs/addresses.js";
import type { Identity, MachineId } from "../../../certs/identity.js";
import { ignore, within } from "../../base/async.js";
import { MeshError, messageOf } from "../../base/errors.js";
import type { Addresses } from "../../state/peer-facts.js";
import { PeerBroker, type LaneRoutes } from "../bulk/broker.js";
import { Lanes } from "../bulk/lanes.js";
import type { KnownPeers, Network, NetworkEvents, PortChoice } from "../link.js";
import { hostOf } from "../path.js";
import { isPublicRelay, type RelayChoice } from "../relay/choice.js";
import { tryUdpPort } from "../sockets.js";
import { ALPN, toEngine } from "./engine.js";
import { QuicLink } from "./link.js";
import { Listener } from "./listener.js";
import { EndpointRelays, PUBLIC_RELAYS } from "./relays.js";

const DEFAULT_PORT = 8781;
/** The engine's close waits up to 3 s for dials in progress. */
const RELEASE_DEADLINE_MS = 5000;
/** A dozen round trips of 600 ms: a name, TLS, the key's proof and a first link. */
const PUBLIC_RELAY_JOIN_MS = 7000;
/** Long enough for the close packets to leave. */
const CLOSE_FLUSH_MS = 150;

/**
 * The engine acts on a change of address after 250 ms, and tells its peers through the relay. The relay must have been
 * reconnected by then, or that message is lost and a stream pauses for seconds.
 */
const STALE_CHECK_MS = 80;

/** This machine's QUIC endpoint. */
export class QuicNetwork extends EventEmitter<NetworkEvents> implements Network {
  readonly publicRelays = PUBLIC_RELAYS;
  port = 0;
  readonly lanes: Lanes | undefined;
  #endpoint: Endpoint | undefined;
  #watch: WatchHandle | undefined;
  readonly #links = new Set<QuicLink>();
  #external: string[] = [];
  #boundAt = 0;
  #staleCheck: NodeJS.Timeout | undefined;
  readonly #listener: Listener;
  #relays = this.#newRelays({ usePublic: false, urls: [], isOff: true });

  constructor(
    private readonly known: KnownPeers,
    { hasLanes = false } = {},
  ) {
    super();
    this.lanes = hasLanes ? new Lanes() : undefined;
    this.#listener = new Listener(known, (link) => this.#add(link));
  }

  async bind(identity: Identity, relays: RelayChoice, { setting, kept }: PortChoice): Promise<void> {
    // The engine can lose a free port to another program between our check and its bind, hence more than one 0.
    const candidates = setting ? [setting] : [kept ?? setting ?? DEFAULT_PORT, setting ?? DEFAULT_PORT, 0, 0, 0];
    this.#relays = this.#newRelays(relays);
    let failure = "it is in use";
    for (const candidate of candidates) {
      const port = await tryUdpPort(candidate);
      if (port === undefined) continue;
      try {
        this.#use(await bindEndpoint(identity, this.#relays, port), port);
        return await this.lanes?.listen(identity, port);
      } catch (error) {
        failure = messageOf(error).split("\n", 1).join();
      }
    }
    throw new MeshError("port_in_use", `Cannot listen on UDP port ${setting ?? DEFAULT_PORT}: ${failure}.`, {
      suggestion: "Free that port, or set MESH_PORT to another (0 picks a free one).",
    });
  }

  /** A new key, or leaving the public service, takes a new endpoint. It keeps the port if the engine lets go of it. */
  async rebind(identity: Identity, relays: RelayChoice, reason: MeshError): Promise<void> {
    await this.close(reason);
    // The binding closes its sockets only when the collector finalises the last object that refers to them.
    setFlagsFromString("--expose-gc");
    const collect = runInNewContext("gc") as () => void;
    const deadline = performance.now() + RELEASE_DEADLINE_MS;
    while (performance.now() < deadline && !(await tryUdpPort(this.port))) {
      collect();
      await sleep(50);
    }
    await this.bind(identity, relays, { setting: 0, kept: this.port });
    this.emit("moved");
  }

  async close(reason: MeshError): Promise<void> {
    for (const link of this.#links) link.close(reason);
    const closing = Promise.all([this.#watch?.stop(), this.#endpoint?.close()]);
    this.#endpoint = undefined;
    this.#watch = undefined;
    this.#relays.detach();
    await within(CLOSE_FLUSH_MS, closing);
    this.#relays.proxies.close();
    this.lanes?.close();
  }

  get relays(): RelayChoice {
    return this.#relays.choice;
  }

  get isFallingBack(): boolean {
    return this.#relays.isFallingBack;
  }

  get isRelayConnected(): boolean {
    return this.#relays.isConnected;
  }

  get laneState(): Network["laneState"] {
    if (!this.lanes) return "off";
    return this.lanes.port ? "on" : "busy";
  }

  get openStreams(): number {
    return [...this.#links].reduce((sum, link) => sum + link.openStreams, 0);
  }

  get isJoiningRelay(): boolean {
    // The engine reaches the public relays by itself, and does not say how far it has got.
    const isNew = this.#links.size === 0 && performance.now() - this.#boundAt < PUBLIC_RELAY_JOIN_MS;
    return this.#relays.isJoining || (this.relays.usePublic && isNew);
  }

  setRelays(relays: RelayChoice): Promise<void> {
    return this.#relays.update(relays);
  }

  async setExternalAddresses(addresses: string[]): Promise<void> {
    const before = this.#external;
    this.#external = addresses;
    for (const address of addresses) if (!before.includes(address)) await this.#endpoint?.addExternalAddr(address);
    for (const address of before)
      if (!this.#external.includes(address)) await this.#endpoint?.removeExternalAddr(address);
  }

  checkRelays(): void {
    this.#relays.proxies.dropStalled();
  }

  ownAddresses(): Addresses {
    const address = this.#endpoint?.addr();
    const addresses = (address?.directAddresses() ?? []).filter((text) => parseSocketAddress(text));
    return { addresses: addresses.slice(0, MAX_ADDRESSES), relayUrl: this.#relays.home };
  }

  async dial(id: MachineId, { addresses, relayUrl }: Addresses): Promise<QuicLink> {
    const relay = await this.#relays.forDial(relayUrl);
    if (!this.#endpoint) throw new MeshError("machine_offline", "This machine's network is starting.");
    const key = EndpointId.fromBytes(toEngine([Buffer.from(id, "hex")]));
    const target = new EndpointAddr(key, relay, addresses);
    const link = new QuicLink(await this.#endpoint.connect(target, ALPN), "out");
    this.#add(link);
    return link;
  }

  #newRelays(choice: RelayChoice): EndpointRelays {
    const linksThrough = (url: string): QuicLink[] => [...this.#links].filter((link) => this.#relayOf(link) === url);
    return new EndpointRelays(choice, {
      isInUse: (url) => this.known.isKnownRelay(url) || linksThrough(url).some((link) => link.openStreams > 0),
      onLeft: (url) => {
        for (const link of linksThrough(url))
          link.close(new MeshError("link_lost", "This machine has changed relays."));
      },
      onChange: () => this.emit("relayChanged"),
    });
  }

  #relayOf(link: QuicLink): string | undefined {
    const route = link.route();
    return route?.isRelay ? this.#relays.proxies.fromEngine(route.address) : undefined;
  }

  #use(endpoint: Endpoint, port: number): void {
    this.#endpoint = endpoint;
    this.#relays.attach(endpoint);
    this.port = port;
    this.#boundAt = performance.now();
    this.#watch = endpoint.watchAddr(() => {
      this.#relays.proxies.dropStale();
      this.#relays.review();
      this.emit("moved");
    });
    this.#listener.serve(endpoint).catch(ignore);
    this.setExternalAddresses(this.#external.splice(0)).catch(ignore);
  }

  #watchForStale(): void {
    if (this.#staleCheck || this.relays.isOff) return;
    this.#staleCheck = setTimeout(() => {
      this.#staleCheck = undefined;
      if (this.openStreams === 0) return;
      this.#relays.proxies.dropStale();
      this.#watchForStale();
    }, STALE_CHECK_MS);
  }

  #laneRoutesTo(link: QuicLink): LaneRoutes {
    const route = link.route();
    const inUse = this.#relayOf(link);
    const issuer = this.known.codeIssuer(link.peer);
    // The issuer of a code must not learn this fleet's relays, so its own is used.
    const theirs =
      issuer &&
      [inUse, issuer.relayUrl].flatMap((url) => (url && !isPublicRelay(url) && !this.relays.isOff ? url : []));
    const relays = (theirs ?? this.relays.urls).toSorted((x, y) => Number(y === inUse) - Number(x === inUse));
    return { host: route && !route.isRelay ? hostOf(route.address) : undefined, relays };
  }

  #add(link: QuicLink): void {
    this.#links.add(link);
    link.lanes = this.lanes && new PeerBroker(this.lanes, link.peer, () => this.#laneRoutesTo(link));
    link.on("busy", () => this.#watchForStale());
    link.once("close", () => this.#links.delete(link));
    this.emit("link", link);
  }
}

async function bindEndpoint(identity: Identity, relays: EndpointRelays, port: number): Promise<Endpoint> {
  const builder = Endpoint.builder();
  await relays.configure(builder);
  builder.secretKey(toEngine([identity.seed()]));
  builder.alpns([ALPN]);
  builder.bindAddr(`0.0.0.0:${port}`);
  if (await tryUdpPort(port, "udp6")) builder.bindAddr(`[::]:${port}`);
  return builder.bind();
}
