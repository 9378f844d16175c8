import type { MachineId } from "../../certs/identity.js";
import { MeshError } from "../base/errors.js";
import { formatAgo } from "../base/text.js";
import { Admin } from "../features/machines/server/admin.js";
import { RelayHost } from "../features/relay/server/relay-host.js";
import type { Link } from "../net/quic/link.js";
import { Network, PUBLIC_RELAYS } from "../net/quic/network.js";
import { AddressBook } from "../state/address-book.js";
import type { Audit } from "../state/audit.js";
import type { Log } from "../state/log.js";
import type { Settings } from "../state/settings.js";
import { Directory, type Named } from "./directory/directory.js";
import { Naming } from "./directory/naming.js";
import { trustEnded } from "./membership/access.js";
import { Grants } from "./membership/grants.js";
import type { Trust } from "./membership/trust.js";
import { Issuer } from "./pairing/issuer.js";
import { Redeemer } from "./pairing/redeemer.js";
import type { Whereabouts } from "./presence/api.js";
import { Greeter } from "./presence/handshake.js";
import { Locator } from "./presence/locator.js";
import { Peers } from "./presence/peers.js";
import { PublicAddress } from "./presence/public-address.js";
import { Reachability } from "./presence/reachability.js";
import { RosterSync, type JobsOf } from "./presence/roster-sync.js";

/** Leaves the CLI room to refuse an offline machine within 3 s. */
const REACH_MS = 2200;

/** This machine among the others: puts the parts of `fleet/` and the network together. */
export class Fleet {
  readonly book: AddressBook;
  readonly network: Network;
  readonly greeter: Greeter;
  readonly peers: Peers;
  readonly sync: RosterSync;
  readonly locator: Locator;
  readonly grants: Grants;
  readonly naming: Naming;
  readonly directory: Directory;
  readonly issuer: Issuer;
  readonly redeemer: Redeemer;
  readonly admin: Admin;
  readonly publicAddress: PublicAddress;
  readonly reachability: Reachability;
  readonly relayHost: RelayHost;

  constructor(
    readonly home: string,
    readonly settings: Settings,
    readonly trust: Trust,
    readonly audit: Audit,
    readonly log: Log,
    readonly jobsOf: JobsOf,
  ) {
    const book = (this.book = new AddressBook(home, log));
    this.network = new Network(
      {
        isKnown: (id) => trust.isKnown(id),
        isKnownAddress: (address) => trust.knownIds().some((id) => book.get(id).addresses.includes(address)),
      },
      { hasLanes: settings.lane },
    );
    this.greeter = new Greeter(trust, this.network);
    this.peers = new Peers(trust, this.network, this.greeter, book, log, settings.relay);
    this.sync = new RosterSync(trust, this.peers, jobsOf, log);
    this.locator = new Locator(trust, this.peers, book);
    this.grants = new Grants(trust, audit, jobsOf);
    this.naming = new Naming(trust, book, () => this.greeter.profile().hostname);
    this.directory = new Directory(trust, this.peers, this.network, this.greeter, book, this.naming);
    this.issuer = new Issuer(this);
    this.redeemer = new Redeemer(this);
    this.admin = new Admin(this);
    this.publicAddress = new PublicAddress(trust, this.peers, this.network);
    this.reachability = new Reachability(this);
    this.relayHost = new RelayHost(home, this);
    this.peers.on("refused", (id, error) => this.grants.onRefused(id, error));
  }

  async start(): Promise<void> {
    // The relay comes first, so that this machine's own engine finds it at the first try.
    await this.relayHost.start();
    await this.reachability.start();
    void this.publicAddress.declare(this.greeter.relayOffer);
    this.peers.start();
  }

  async stop(reason: MeshError): Promise<void> {
    this.peers.stop();
    this.grants.stop();
    this.reachability.stop();
    this.book.save();
    await this.network.close(reason);
    this.relayHost.stop();
  }

  settled(): Promise<void> {
    return this.reachability.settled();
  }

  /** For a code. It names a relay even before the engine has reached one, so that issuing never waits. */
  whereToFindUs(): Whereabouts {
    const { addresses, relayUrl } = this.network.whereabouts();
    const { usePublic, urls } = this.network.relays;
    return { addresses, relayUrl: relayUrl ?? (usePublic ? PUBLIC_RELAYS : urls)[0] ?? null };
  }

  /** A live link to a machine that this one may drive. Whatever this throws, nothing was sent. */
  async linkTo(machine: Named): Promise<Link> {
    this.#requireDrivable(machine);
    const peer = this.peers.get(machine.id);
    const session = await peer?.reach(REACH_MS);
    if (session) return session.link;
    this.#requireDrivable(machine);
    if (peer?.refusal) throw peer.refusal;
    const { lastSeenAt } = this.book.get(machine.id);
    const seen = lastSeenAt
      ? `last seen ${formatAgo(lastSeenAt)} (${new Date(lastSeenAt).toISOString()})`
      : "never seen from here";
    throw new MeshError("machine_offline", `${machine.name} is offline: ${seen}. Nothing was sent to it.`, {
      suggestion: `Check that it is awake and that mesh is up there. For more, run: mesh doctor ${machine.name}`,
    });
  }

  warnings(): string[] {
    const { directory, book, audit, relayHost, trust } = this;
    const unsaved = trust.unsaved && `Changes of trust are in force, but not stored. ${trust.unsaved.message}`;
    return [...directory.warnings(), unsaved, book.warning, audit.warning, relayHost.warning].filter(
      (text) => text !== undefined,
    );
  }

  #requireDrivable({ id, name }: { id: MachineId; name: string }): void {
    if (this.directory.mayDrive(id)) return;
    const ended = this.trust.state.hosts.find((host) => host.id === id)?.ended;
    if (ended) throw trustEnded(ended, name);
    if (this.trust.state.guests.some((guest) => guest.id === id) && !this.trust.fellow(id)) {
      throw new MeshError("not_permitted", `${name} is a guest here, and a connection code works one way only.`, {
        suggestion: "To drive it, ask its owner for a code of theirs.",
      });
    }
    this.trust.requireMember("drive other machines");
    throw new MeshError("machine_unknown", `${name} is no longer in the fleet.`);
  }
}
