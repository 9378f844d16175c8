/** Builds the parts that keep this machine connected to the others. No part is given the whole. */
import type { MeshError } from "../base/errors.js";
import { KeyedMutex } from "../base/keyed-mutex.js";
import type { Log } from "../base/log.js";
import type { KnownPeers, Network } from "../net/link.js";
import { AddressBook } from "../state/address-book.js";
import type { Audit } from "../state/audit.js";
import type { Settings } from "../state/settings.js";
import { Directory } from "./directory/directory.js";
import { Links } from "./directory/links.js";
import { Naming } from "./directory/naming.js";
import { Grants, type JobsOf } from "./membership/grants.js";
import type { Trust } from "./membership/trust.js";
import { Handshake } from "./presence/handshake.js";
import { Locator } from "./presence/locator.js";
import { Peers } from "./presence/peers.js";
import { PublicAddress } from "./presence/public-address.js";
import { Reachability } from "./presence/reachability.js";
import { RosterSync } from "./presence/roster-sync.js";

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

export interface FleetParts {
  book: AddressBook;
  network: Network;
  handshake: Handshake;
  peers: Peers;
  sync: RosterSync;
  locator: Locator;
  grants: Grants;
  naming: Naming;
  directory: Directory;
  links: Links;
  publicAddress: PublicAddress;
  reachability: Reachability;
  /** Held while this machine joins or leaves, since both wait on the network between their check and their write. */
  membership: KeyedMutex;
  start: () => Promise<void>;
  stop: (reason: MeshError) => Promise<void>;
}

export function createFleet(deps: Dependencies): FleetParts {
  const { home, settings, trust, audit, log, jobsOf, features, createNetwork } = deps;
  const book = new AddressBook(home, log);
  const network = createNetwork({
    isKnown: (id) => trust.isKnown(id),
    isKnownAddress: (address) => trust.knownIds().some((id) => book.get(id).addresses.includes(address)),
  });
  const handshake = new Handshake(trust, network, features);
  const peers = new Peers(trust, network, handshake, book, log, settings.relay);
  const sync = new RosterSync(trust, peers, jobsOf, log);
  const locator = new Locator(trust, peers, book);
  const grants = new Grants(trust, audit, jobsOf);
  const naming = new Naming(trust, book, () => handshake.profile().hostname);
  const directory = new Directory(trust, peers, network, handshake, book, naming);
  const publicAddress = new PublicAddress(trust, peers, network);
  const reachability = new Reachability({ trust, network, peers, book, settings, log });
  peers.on("refused", (id, error) => grants.onRefused(id, error));

  return {
    book,
    network,
    handshake,
    peers,
    sync,
    locator,
    grants,
    naming,
    directory,
    links: new Links(trust, directory, peers, book),
    publicAddress,
    reachability,
    membership: new KeyedMutex(),
    async start() {
      await reachability.start();
      void publicAddress.declare(handshake.relayOffer);
      peers.start();
    },
    async stop(reason) {
      peers.stop();
      grants.stop();
      reachability.stop();
      book.save();
      await network.close(reason);
    },
  };
}
