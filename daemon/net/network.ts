import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Endpoint, EndpointAddr, EndpointId, RelayMap, RelayMode, type WatchHandle } from "@number0/iroh";
import { parseSocketAddress } from "../../certs/addresses.js";
import type { Identity, MachineId } from "../../certs/identity.js";
import { MeshError, messageOf } from "../api/errors.js";
import { MAX_ADDRESSES, type Whereabouts } from "../api/routes/peer.js";
import { ignore, within } from "../async.js";
import { ALPN, toEngine } from "./engine.js";
import { Link } from "./link.js";
import { Listener, type Acquaintances } from "./listener.js";
import { tryUdpPort } from "./ports.js";
import type { RelayChoice } from "./relay-choice.js";

export const DEFAULT_PORT = 8781;
/** The engine's close waits up to 3 s for dials in progress. */
const RELEASE_DEADLINE_MS = 5000;
/** Long enough for the close packets to leave. */
const GOODBYE_MS = 150;

export interface PortWish {
  /** From the settings: any but 0 must be had. */
  setting: number | undefined;
  /** The port of the last run, at which peers will look. */
  kept: number | undefined;
}

interface NetworkEvents {
  /** Any new link, dialled or accepted. */
  link: [Link];
  /** This machine's addresses or relay have changed. */
  moved: [];
}

/** This machine's QUIC endpoint. */
export class Network extends EventEmitter<NetworkEvents> {
  port = 0;
  relays: RelayChoice = { usePublic: false, urls: [], isOff: true };
  #endpoint: Endpoint | undefined;
  #watch: WatchHandle | undefined;
  readonly #links = new Set<Link>();
  readonly #listener: Listener;

  constructor(known: Acquaintances) {
    super();
    this.#listener = new Listener(known, (link) => this.#add(link));
  }

  async bind(identity: Identity, relays: RelayChoice, { setting, kept }: PortWish): Promise<void> {
    // The engine can lose a free port to another program between our look and its bind, hence more than one 0.
    const wishes = setting ? [setting] : [kept ?? setting ?? DEFAULT_PORT, setting ?? DEFAULT_PORT, 0, 0, 0];
    let failure = "it is in use";
    for (const wish of wishes) {
      const port = await tryUdpPort(wish);
      if (port === undefined) continue;
      try {
        return this.#use(await bindEndpoint(identity, relays, port), relays, port);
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
    this.#endpoint = this.#watch = undefined;
    await within(GOODBYE_MS, closing);
  }

  whereabouts(): Whereabouts {
    const address = this.#endpoint?.addr();
    const addresses = (address?.directAddresses() ?? []).filter((text) => parseSocketAddress(text));
    return { addresses: addresses.slice(0, MAX_ADDRESSES), relayUrl: address?.relayUrl() ?? null };
  }

  /** Cannot be cancelled, and takes 30 s to fail when nobody answers: callers set their own deadline. */
  async dial(id: MachineId, { addresses, relayUrl }: Whereabouts): Promise<Link> {
    if (!this.#endpoint) throw new MeshError("machine_offline", "This machine's network is starting.");
    const key = EndpointId.fromBytes(toEngine([Buffer.from(id, "hex")]));
    const target = new EndpointAddr(key, this.relays.isOff ? null : relayUrl, addresses);
    const link = new Link(await this.#endpoint.connect(target, ALPN), "out");
    this.#add(link);
    return link;
  }

  #use(endpoint: Endpoint, relays: RelayChoice, port: number): void {
    this.#endpoint = endpoint;
    this.relays = relays;
    this.port = port;
    this.#watch = endpoint.watchAddr(() => this.emit("moved"));
    this.#listener.serve(endpoint).catch(ignore);
  }

  #add(link: Link): void {
    this.#links.add(link);
    link.once("close", () => this.#links.delete(link));
    this.emit("link", link);
  }
}

async function bindEndpoint(identity: Identity, relays: RelayChoice, port: number): Promise<Endpoint> {
  const builder = Endpoint.builder();
  if (relays.usePublic) {
    builder.applyN0();
  } else {
    builder.applyMinimal();
    const map = RelayMap.empty();
    for (const url of relays.urls) map.insert({ url });
    builder.relayMode(relays.isOff ? RelayMode.disabled() : RelayMode.custom(map));
  }
  builder.secretKey(toEngine([identity.seed()]));
  builder.alpns([ALPN]);
  builder.bindAddr(`0.0.0.0:${port}`);
  if (await tryUdpPort(port, "udp6")) builder.bindAddr(`[::]:${port}`);
  return builder.bind();
}
