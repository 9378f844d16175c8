/** Builds the parts that keep this machine connected to the others. No part is given the whole. */
import type { MeshError } from "../base/errors.js";
import { KeyedMutex } from "../base/keyed-mutex.js";
import type { Log } from "../base/log.js";
import type { KnownPeers, Network } from "../net/link.js";
import { AddressBook } from "../state/address-book.js";
import type { Audit } from "../state/audit.js";
import type { Settings } from "../state/settings.js";
import { Directory } from "./directory/directory.js";
import { Naming } from "./directory/naming.js";
import { Grants, type JobsOf } from "./membership/grants.js";
import type { Trust } from "./membership/trust.js";
import { Ephemerals } from "./presence/ephemerals.js";
import { Handshake } from "./presence/handshake.js";
import { Locator } from "./presence/locator.js";
import { Peers } from "./presence/peers.js";
import { PublicAddress } from "./presence/public-address.js";
import { Reachability } from "./presence/reachability.js";
import { Ring } from "./presence/ring.js";
import { RosterSync } from "./presence/roster-sync.js";
import { Sightings } from "./presence/sightings.js";

interface Dependencies {
  home: string;
  settings: Settings;
  trust: Trust;
  audit: Audit;
  log: Log;
  jobsOf: JobsOf;
  /** What this machine's hello lists. */
  features: string[];
  createNetwork: (known: KnownPeers) => Network;
}

export class Fleet {
  readonly book: AddressBook;
  readonly network: Network;
  readonly handshake: Handshake;
  readonly peers: Peers;
  readonly ring: Ring;
  readonly sightings: Sightings;
  readonly sync: RosterSync;
  readonly ephemerals: Ephemerals;
  readonly locator: Locator;
  readonly grants: Grants;
  readonly naming: Naming;
  readonly directory: Directory;
  readonly publicAddress: PublicAddress;
  readonly reachability: Reachability;
  /** Held while this machine joins or leaves, since both wait on the network between their check and their write. */
  readonly membership = new KeyedMutex();

  constructor({ home, settings, trust, audit, log, jobsOf, features, createNetwork }: Dependencies) {
    this.book = new AddressBook(home, log);
    this.network = createNetwork({
      isKnown: (id) => trust.isKnown(id),
      isKnownAddress: (address) => trust.knownIds().some((id) => this.book.get(id).addresses.includes(address)),
      isKnownRelay: (url) => trust.knownIds().some((id) => this.book.get(id).relayUrl === url),
      codeIssuer: (id) => (trust.host(id) && !trust.fleetPeer(id) && !trust.guest(id) ? this.book.get(id) : undefined),
    });
    const { book, network } = this;
    this.handshake = new Handshake(trust, network, features);
    this.peers = new Peers(trust, network, this.handshake, book, log, settings.relay);
    this.ring = new Ring(trust, this.peers, book);
    this.sightings = new Sightings(trust, this.peers, book);
    this.sync = new RosterSync(trust, this.peers, jobsOf, log);
    this.ephemerals = new Ephemerals({ trust, peers: this.peers, sync: this.sync, network, book, log });
    this.locator = new Locator(trust, this.peers, book);
    this.grants = new Grants(trust, audit, jobsOf);
    this.naming = new Naming(trust, book, () => this.handshake.profile().hostname);
    this.directory = new Directory(trust, this.peers, network, this.handshake, book, this.naming, this.sightings);
    this.publicAddress = new PublicAddress(trust, this.peers, network);
    this.reachability = new Reachability({ trust, network, peers: this.peers, book, settings, log });
    this.peers.on("refused", (id, error) => this.grants.onRefused(id, error));
  }

  async start(): Promise<void> {
    this.ephemerals.start();
    await this.reachability.start();
    void this.publicAddress.declare(this.handshake.relayOffer);
    this.peers.start();
    this.ring.start();
  }

  async stop(reason: MeshError): Promise<void> {
    this.ephemerals.stop();
    this.ring.stop();
    this.peers.stop();
    this.grants.stop();
    this.reachability.stop();
    this.book.save();
    await this.network.close(reason);
  }
}
