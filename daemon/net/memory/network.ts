/** A network within one process, for tests whose subject is not the network. It has no relays and no lanes. */
import { EventEmitter } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Identity, MachineId } from "../../../certs/identity.js";
import { MeshError } from "../../base/errors.js";
import type { Addresses } from "../../state/peer-facts.js";
import type { KnownPeers, Link, Network, NetworkEvents, PortChoice } from "../link.js";
import type { RelayChoice } from "../relay/choice.js";
import { MemoryLink } from "./link.js";

const endpoints = new Map<string, MemoryNetwork>();
let lastPort = 0;

export class MemoryNetwork extends EventEmitter<NetworkEvents> implements Network {
  port = 0;
  relays: RelayChoice = { usePublic: false, urls: [], isOff: true };
  readonly publicRelays = [];
  readonly isFallingBack = false;
  readonly isRelayConnected = false;
  readonly laneState = "off";
  readonly isJoiningRelay = false;
  #id: MachineId = "";
  readonly #links = new Set<Link>();

  constructor(private readonly known: KnownPeers) {
    super();
  }

  get openStreams(): number {
    return [...this.#links].reduce((sum, link) => sum + link.openStreams, 0);
  }

  bind({ id }: Identity, relays: RelayChoice, { kept }: PortChoice): Promise<void> {
    this.#id = id;
    this.port = kept !== undefined && !endpoints.has(addressAt(kept)) ? kept : ++lastPort;
    endpoints.set(addressAt(this.port), this);
    return this.setRelays(relays);
  }

  async rebind(identity: Identity, relays: RelayChoice, reason: MeshError): Promise<void> {
    await this.close(reason);
    await this.bind(identity, relays, { setting: 0, kept: this.port });
    this.emit("moved");
  }

  close(reason: MeshError): Promise<void> {
    endpoints.delete(addressAt(this.port));
    for (const link of this.#links) link.close(reason);
    return nextTurn();
  }

  setRelays(relays: RelayChoice): Promise<void> {
    this.relays = relays;
    return Promise.resolve();
  }

  setExternalAddresses(): Promise<void> {
    return Promise.resolve();
  }

  checkRelays(): void {}

  ownAddresses(): Addresses {
    return { addresses: [addressAt(this.port)], relayUrl: null };
  }

  async dial(id: MachineId, { addresses }: Addresses): Promise<Link> {
    await nextTurn();
    const ownAddress = addressAt(this.port);
    const target = addresses.map((address) => endpoints.get(address)).find((found) => found && found.#id === id);
    if (!target || endpoints.get(ownAddress) !== this) throw new MeshError("machine_offline", "Nothing answered.");

    const { outgoing, incoming } = MemoryLink.pair(
      { id: this.#id, address: ownAddress },
      { id, address: addressAt(target.port) },
    );
    if (target.known.isKnown(this.#id)) incoming.trust();
    target.#add(incoming);
    this.#add(outgoing);
    return outgoing;
  }

  #add(link: Link): void {
    this.#links.add(link);
    link.once("close", () => this.#links.delete(link));
    this.emit("link", link);
  }
}

function addressAt(port: number): string {
  return `127.0.0.1:${port}`;
}
