/** What the layers above know of the network. `quic/` is the real one, and `memory/` stands in for it in tests. */
import type { EventEmitter } from "node:events";
import type { Identity, MachineId } from "../../certs/identity.js";
import type { MeshError } from "../base/errors.js";
import type { Addresses } from "../state/peer-facts.js";
import type { LaneBroker } from "./bulk/negotiator.js";
import type { RelayChoice } from "./relay/choice.js";
import type { MeshStream } from "./stream.js";
import type { Wire } from "./wire.js";

export interface Route {
  /** A socket address, unless the path is a relay. */
  address: string;
  isRelay: boolean;
}

/** The first frame of a wire that serves a resumable stream. resume/greeting.ts lists the kinds. */
export interface Greeting {
  type: number;
  numbers: number[];
  /** It reads on from the end of the greeting. */
  wire: Wire;
}

export interface LinkEvents {
  stream: [MeshStream];
  /** The peer has opened a wire for a resumable stream. */
  greeting: [Greeting];
  datagram: [Buffer];
  /** It has gone from no streams to one. */
  busy: [];
  /** The reason is the peer's, when it gave one. */
  close: [MeshError | undefined];
}

/** One connection, whose handshake proved the peer's key. */
export interface Link extends EventEmitter<LinkEvents> {
  readonly peer: MachineId;
  readonly direction: "in" | "out";
  /** Requests in progress, in both directions. */
  readonly openStreams: number;
  /** Those of them that would go on over another link. */
  resumableStreams: number;
  readonly isClosed: boolean;
  /** How long ago the peer last sent anything. */
  readonly silentMs: number;
  readonly isTrusted: boolean;
  /** Absent when lanes are off. */
  readonly lanes?: LaneBroker;
  /** Lifts the limits that a stranger's link has. */
  trust(): void;
  /** A stream that ends with this link. */
  open(): Promise<MeshStream>;
  openWire(): Promise<Wire>;
  /** Best effort. */
  sendDatagram(bytes: Buffer): void;
  /** The path that packets take now. */
  route(): Route | undefined;
  close(reason: MeshError): void;
}

export interface NetworkEvents {
  /** Any new link, dialled or accepted. */
  link: [Link];
  /** This machine's addresses or relay have changed. */
  moved: [];
  /** A relay has gone or come back. */
  relayChanged: [];
}

export interface PortChoice {
  /** From the settings. Any port but 0 must be free. */
  setting: number | undefined;
  /** The port of the last run, at which peers will look. */
  kept: number | undefined;
}

export interface KnownPeers {
  isKnown(id: MachineId): boolean;
  /** Whether a known machine was last seen at this socket address. */
  isKnownAddress(address: string): boolean;
  /** Whether a known machine was last seen at this relay. */
  isKnownRelay(url: string): boolean;
  /** Set for a machine that is known only because its code was redeemed here. */
  codeIssuer(id: MachineId): Addresses | undefined;
}

/** This machine's endpoint. */
export interface Network extends EventEmitter<NetworkEvents> {
  readonly port: number;
  readonly relays: RelayChoice;
  /** The relays of the public service, whether or not they are in use. */
  readonly publicRelays: readonly string[];
  /** Whether the public relays have taken the place of the fleet's, which are all down. */
  readonly isFallingBack: boolean;
  /** Whether some relay has accepted this machine's key. */
  readonly isRelayConnected: boolean;
  /** `busy` means that the TCP port is taken, so lanes can only be dialled from here. */
  readonly laneState: "on" | "off" | "busy";
  /** Requests in progress, with all peers. */
  readonly openStreams: number;
  /** Whether it has only just reached a relay, or may be about to, so that dials have not had their chance. */
  readonly isJoiningRelay: boolean;
  bind(identity: Identity, relays: RelayChoice, port: PortChoice): Promise<void>;
  /** For a new key, and for entering or leaving the public service. It closes every link. */
  rebind(identity: Identity, relays: RelayChoice, reason: MeshError): Promise<void>;
  close(reason: MeshError): Promise<void>;
  /** Changes the fleet's relays without closing links. */
  setRelays(relays: RelayChoice): Promise<void>;
  /** Addresses at which others see this machine, to offer when punching holes. */
  setExternalAddresses(addresses: string[]): Promise<void>;
  ownAddresses(): Addresses;
  /** Call now and then while streams wait for a peer. It reconnects to a relay as soon as an outage is over. */
  checkRelays(): void;
  /** Cannot be cancelled, and may take 30 s to fail, so callers set their own deadline. */
  dial(id: MachineId, at: Addresses): Promise<Link>;
}
