import type { MachineId } from "../../certs/identity.js";
import { MeshError, messageOf } from "../api/errors.js";
import type { Whereabouts } from "../api/routes/peer.js";
import { formatAgo } from "../api/text.js";
import type { Link } from "../net/link.js";
import { Network } from "../net/network.js";
import { chooseRelays, type RelayChoice } from "../net/relay-choice.js";
import { AddressBook } from "../state/address-book.js";
import type { Audit } from "../state/audit.js";
import type { Log } from "../state/log.js";
import type { Settings } from "../state/settings.js";
import { trustEnded } from "./access.js";
import { Admin } from "./admin.js";
import { Directory, type Named } from "./directory.js";
import { Grants } from "./grants.js";
import { Greeter } from "./greeting.js";
import { Issuer } from "./issuer.js";
import { Locator } from "./locator.js";
import { Peers } from "./peers.js";
import { Redeemer } from "./redeemer.js";
import { RosterSync, type JobsOf } from "./sync.js";
import type { Trust } from "./trust.js";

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
  readonly directory: Directory;
  readonly issuer: Issuer;
  readonly redeemer: Redeemer;
  readonly admin: Admin;
  #networkChange = Promise.resolve();

  constructor(
    home: string,
    readonly settings: Settings,
    readonly trust: Trust,
    readonly audit: Audit,
    readonly log: Log,
    readonly jobsOf: JobsOf,
  ) {
    const book = (this.book = new AddressBook(home, log));
    this.network = new Network({
      isKnown: (id) => trust.isKnown(id),
      isKnownAddress: (address) => trust.knownIds().some((id) => book.get(id).addresses.includes(address)),
    });
    this.greeter = new Greeter(trust, this.network);
    this.peers = new Peers(trust, this.network, this.greeter, book, log);
    this.sync = new RosterSync(trust, this.peers, jobsOf, log);
    this.locator = new Locator(trust, this.peers, book);
    this.grants = new Grants(trust, audit, log);
    this.directory = new Directory(trust, this.peers, this.network, this.greeter, book);
    this.issuer = new Issuer(this);
    this.redeemer = new Redeemer(this);
    this.admin = new Admin(this);
    this.peers.on("refused", (id, error) => this.grants.onRefused(id, error));
    trust.on("renewed", () =>
      this.#changeNetwork(() => this.#rebind("This machine has started afresh with a new key.")),
    );
  }

  async start(): Promise<void> {
    await this.network.bind(this.trust.identity, this.#relays(), { setting: this.settings.port, kept: this.book.port });
    this.book.keepPort(this.network.port);
    this.peers.start();
  }

  async stop(reason: MeshError): Promise<void> {
    this.peers.stop();
    this.grants.stop();
    this.book.save();
    await this.network.close(reason);
  }

  /** Resolves when the endpoint matches the key and the roster. */
  settled(): Promise<void> {
    return this.#networkChange;
  }

  whereToFindUs(now: Whereabouts): Whereabouts {
    return { ...now, relayUrl: now.relayUrl ?? this.network.relays.urls[0] ?? null };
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
    return [...this.directory.warnings(), this.book.warning, this.audit.warning].filter((text) => text !== undefined);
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

  #relays(): RelayChoice {
    const machines = this.trust.self ? [...this.trust.roster.machines.values()] : [];
    return chooseRelays(
      this.settings.relay,
      machines.flatMap(({ relayUrl }) => relayUrl ?? []),
    );
  }

  #changeNetwork(change: () => Promise<void>): void {
    this.#networkChange = this.#networkChange.then(change).catch((error) => this.log.error(messageOf(error)));
  }

  async #rebind(why: string): Promise<void> {
    await this.network.rebind(this.trust.identity, this.#relays(), new MeshError("link_lost", why));
  }
}
