import { randomInt } from "node:crypto";
import { EventEmitter } from "node:events";
import type { MachineId } from "../../../certs/identity.js";
import { MeshError } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { Link, Network } from "../../net/link.js";
import { relayForDial } from "../../net/relay/choice.js";
import type { Output } from "../../rpc/operation.js";
import type { AddressBook } from "../../state/address-book.js";
import type { Addresses } from "../../state/peer-facts.js";
import { unknownKey } from "../membership/access.js";
import type { Trust } from "../membership/trust.js";
import { FEWER_LINKS, type Hello, type hello as helloOperation } from "./api.js";
import type { Handshake } from "./handshake.js";
import { Heartbeat, type Report } from "./heartbeat.js";
import { Peer, superseded, type Session } from "./peer.js";
import { alwaysLinked } from "./topology.js";

const FORMING_STEP_MS = 1000;

/** A machine that has only just become known is usually about to say hello itself, to every machine in turn. */
export function firstDialDelayMs(peerCount: number): number {
  return Math.min(100 + 50 * Math.max(0, peerCount - 10), 5000);
}

interface PeersEvents {
  report: [Session, Report];
  session: [Session];
  /** A known machine refused this one. */
  refused: [MachineId, MeshError];
  /** A machine is being dialled and has no session. */
  missing: [MachineId];
}

/** Keeps a session open with every machine that this one needs, and accepts one from any that it knows. */
export class Peers extends EventEmitter<PeersEvents> {
  /** Adds to what heartbeats tell a peer. */
  readonly reporters: ((link: Link) => Report)[] = [];
  readonly #peers = new Map<MachineId, Peer>();
  #neighbours: MachineId[] = [];
  #knownCount = 0;
  #isRunning = false;
  #ownDuplicateSeenAt = -Infinity;

  constructor(
    private readonly trust: Trust,
    private readonly network: Network,
    private readonly handshake: Handshake,
    private readonly book: AddressBook,
    private readonly log: Log,
    private readonly relaySetting: string,
  ) {
    super();
    trust.on("changed", () => this.#reconcile());
    network.on("link", (link) => this.#expectHello(link));
    network.on("moved", () => void this.announce());
    network.on("relayChanged", () => this.all().forEach((peer) => peer.wake()));
    trust.on("renewed", () => (this.#ownDuplicateSeenAt = -Infinity));
    this.reporters.push((link) => (this.get(link.peer)?.hasDuplicateIdentity ? { twin: true } : {}));
  }

  start(): void {
    this.#isRunning = true;
    this.#reconcile();
  }

  stop(): void {
    this.#isRunning = false;
    for (const peer of this.#peers.values()) peer.drop();
  }

  /** Undefined for a machine that has been neither needed nor heard from. */
  get(id: MachineId): Peer | undefined {
    return this.#peers.get(id);
  }

  all(): Peer[] {
    return [...this.#peers.values()];
  }

  /** Whether this machine keeps a link to a known one. */
  needs(id: MachineId): boolean {
    const { trust } = this;
    const { self } = trust;
    const other = trust.fleetPeer(id);
    if (!self || !other || trust.guest(id) || trust.host(id)) return true;
    const expectsLink = this.book.get(id).profile?.features.includes(FEWER_LINKS) === false;
    return alwaysLinked(trust.roster, self, other) || expectsLink || this.#neighbours.includes(id);
  }

  /** Sets the workers that are needed for the ring, and hangs up on those that are needed for nothing. */
  setNeighbours(ids: MachineId[]): void {
    this.#neighbours = ids;
    for (const id of new Set([...ids, ...this.#peers.keys()])) this.#review(id);
  }

  /** A session that is answering. It waits longer than usual while a link is seen to be forming, as on a slow path. */
  async reach(id: MachineId): Promise<Session | undefined> {
    const peer = this.#ensure(id);
    const giveUpAt = performance.now() + TIMEOUTS.linkForming;
    const isForming = (): boolean => !peer?.refusal && (peer?.isForming === true || this.network.isJoiningRelay);
    let session = await peer?.reach(TIMEOUTS.reach);
    while (peer && !session && isForming() && performance.now() < giveUpAt) session = await peer.reach(FORMING_STEP_MS);
    return session;
  }

  /** Sessions with the fleet's other machines. */
  fleetSessions(): Session[] {
    return this.all().flatMap((peer) => (this.trust.fleetPeer(peer.id) && peer.session) || []);
  }

  /** Up to `count` of them, chosen at random. */
  someFleetSessions(count: number): Session[] {
    const sessions = this.fleetSessions();
    return sessions.slice(0, count).flatMap(() => sessions.splice(randomInt(sessions.length), 1));
  }

  /** Tells every peer this machine's present addresses and profile. */
  async announce(): Promise<void> {
    for (const peer of this.all()) peer.wake();
    await Promise.allSettled(this.all().flatMap(({ session }) => (session ? this.#sendHello(session.link) : [])));
  }

  /** Whether two running daemons have this key. */
  hasDuplicateIdentity(id: MachineId): boolean {
    return id === this.trust.id
      ? Date.now() - this.#ownDuplicateSeenAt < TIMEOUTS.duplicateIdentityWarning
      : (this.get(id)?.hasDuplicateIdentity ?? false);
  }

  /** Takes a hint from anywhere. It adds to what is known and never displaces it, as the source may be lying. */
  hint(id: MachineId, { addresses, relayUrl }: Addresses): void {
    const known = this.book.get(id);
    const fresh = addresses.filter((address) => !known.addresses.includes(address)).slice(0, 8);
    if (this.get(id)?.isAnswering || (fresh.length === 0 && (relayUrl ?? known.relayUrl) === known.relayUrl)) return;
    this.book.update(id, {
      addresses: [...known.addresses.slice(0, 8), ...fresh],
      relayUrl: relayUrl ?? known.relayUrl,
    });
    this.get(id)?.wake();
  }

  /** Opens a session on a link that this machine made. */
  async open(link: Link): Promise<void> {
    const peer = this.#ensure(link.peer);
    try {
      if (!peer) throw superseded();
      link.trust();
      await peer.handshakeIfNeeded(link, () => this.#sendHello(link));
    } catch (error) {
      link.close(new MeshError("link_lost", "The hello failed."));
      this.emit("refused", link.peer, MeshError.from(error));
      throw error;
    }
  }

  answerHello(link: Link, hello: Hello): Output<typeof helloOperation> {
    const reply = this.handshake.answer(link.peer, hello);
    if (!("hello" in reply)) return reply;
    const peer = this.#ensure(link.peer);
    if (peer && !peer.sessionOn(link) && peer.isDuplicate(hello))
      return { refusal: superseded().toJSON(), records: [] };
    this.#addSession(link, hello);
    return reply;
  }

  async #sendHello(link: Link): Promise<void> {
    this.#addSession(link, await this.handshake.sendHello(link, this.get(link.peer)?.session !== undefined));
  }

  #addSession(link: Link, hello: Hello): void {
    const peer = this.get(link.peer);
    if (!peer || link.isClosed) return;
    const route = link.route();
    const known = this.book.get(peer.id);
    const { addresses, relayUrl } = hello.whereabouts ?? { addresses: [], relayUrl: known.relayUrl };
    this.book.update(peer.id, {
      profile: hello.profile ?? known.profile,
      addresses: route && !route.isRelay ? [route.address, ...addresses] : addresses,
      relayUrl: relayUrl ?? known.relayUrl,
      lastSeenAt: Date.now(),
    });
    if (peer.sessionOn(link)) return;

    link.trust();
    const ownReport = (): Report => this.reporters.reduce((all, reporter) => ({ ...all, ...reporter(link) }), {});
    const session = {
      link,
      instance: hello.instance,
      heartbeat: new Heartbeat(link, ownReport, () => this.#knownCount),
    };
    session.heartbeat.on("report", (report) => {
      this.book.markSeen(peer.id, Date.now());
      if (report.twin && this.trust.fleetPeer(peer.id)) this.#ownDuplicateSeenAt = Date.now();
      this.emit("report", session, report);
    });
    const name = this.trust.nameOf(peer.id);
    this.log.info({ peer: name, via: route?.isRelay ? "relay" : route?.address }, "connected");
    link.once("close", (reason) => this.log.info({ peer: name, reason: reason?.code }, "disconnected"));
    peer.add(session);
    this.emit("session", session);
  }

  async #connect(id: MachineId, attempt: number): Promise<void> {
    if (!this.get(id)?.isAnswering) this.emit("missing", id);
    const { addresses, relayUrl: theirs } = this.book.get(id);
    const { relays: own, publicRelays, isFallingBack } = this.network;
    const isInFleet = this.trust.fleetPeer(id) !== undefined;
    const search = { setting: this.relaySetting, theirs, own, publicRelays, isFallingBack, isInFleet, attempt };
    const link = await this.network.dial(id, { addresses, relayUrl: relayForDial(search) });
    await this.open(link);
  }

  #expectHello(link: Link): void {
    this.get(link.peer)?.noteLink();
    const timer = setTimeout(() => {
      if (link.direction === "out" && !link.isTrusted) return;
      if (!this.get(link.peer)?.sessionOn(link)) link.close(new MeshError("link_lost", "No hello came."));
    }, TIMEOUTS.helloArrival);
    link.once("close", () => clearTimeout(timer));
  }

  #reconcile(): void {
    if (!this.#isRunning) return;
    for (const peer of this.all()) {
      if (this.trust.isKnown(peer.id)) continue;
      this.#peers.delete(peer.id);
      peer.disconnect(unknownKey(this.trust, peer.id));
    }
    const known = this.trust.knownIds();
    this.#knownCount = known.length;
    for (const id of known) this.#review(id);
    this.book.keepOnly(
      (id) => this.trust.isKnown(id),
      (id) => this.trust.roster.formerName(id) !== undefined,
    );
  }

  #review(id: MachineId): void {
    const isNeeded = this.needs(id);
    const peer = isNeeded ? this.#ensure(id) : this.get(id);
    if (!isNeeded) peer?.hangUp();
    if (!peer || peer.isNeeded === isNeeded) return;
    peer.isNeeded = isNeeded;
    const waitMs = this.book.get(id).lastSeenAt ? 0 : firstDialDelayMs(this.#peers.size);
    setTimeout(() => {
      if (peer.isNeeded && !peer.session) peer.dial();
    }, waitMs);
  }

  #ensure(id: MachineId): Peer | undefined {
    if (this.#peers.has(id) || !this.#isRunning || !this.trust.isKnown(id)) return this.get(id);
    const peer = new Peer(id, this.trust.id < id ? "out" : "in", (attempt) => this.#connect(id, attempt));
    this.#peers.set(id, peer);
    return peer.on("sought", () => this.network.checkRelays());
  }
}
