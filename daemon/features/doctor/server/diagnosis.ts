/** Turns facts about the network into the verdicts of `mesh doctor`. Pure, so that every verdict can be tested. */
import { parseSocketAddress } from "../../../../certs/addresses.js";
import type { ErrorDetail } from "../../../base/errors.js";
import { formatAgo, formatDuration } from "../../../base/text.js";
import { isPrivateAddress } from "../../../net/path.js";
import type { Machine } from "../../machines/api.js";
import type { Check } from "../api.js";
import { diagnoseRelay, isRelayWorking, OWN_RELAY, type RelayFacts } from "./relay-check.js";

export interface PeerFacts {
  machine: Machine;
  isSilent: boolean;
  skewMs: number | undefined;
  refusal: ErrorDetail | undefined;
  hasStopped: boolean;
  isRelayHost: boolean;
}

export interface Facts extends RelayFacts {
  /** Where the relay that MESH_RELAY names would report addresses. */
  quicPort?: number;
  port: number;
  lane: "on" | "off" | "busy";
  addresses: string[];
  /** Where peers see this machine. */
  reports: string[];
  /** `on`, `off`, or what is wrong. */
  mdns: string;
  /** By macOS's privacy settings. */
  isLocalNetworkDenied?: boolean;
  peers: PeerFacts[];
}

type Verdict = Omit<Check, "name">;

const SKEW_WARNING_MS = 60_000;

const LOCAL_NETWORK_DENIED: [reason: string, cure: string] = [
  "macOS keeps mesh off the local network, so machines there can be neither found nor dialled.",
  "In System Settings > Privacy & Security > Local Network, allow node, or the terminal that started mesh. Then restart mesh.",
];

const ok = (detail: string): Verdict => ({ status: "ok", detail });
const warn = (detail: string, cure?: string): Verdict => ({ status: "warn", detail, cure });

export function diagnoseNetwork(facts: Facts): Check[] {
  const verdicts = {
    ports: ports(facts),
    mdns: lanDiscovery(facts),
    relay: diagnoseRelay(facts),
    "public address": publicAddress(facts),
    udp: udp(facts),
    clock: clock(facts),
  };
  return Object.entries(verdicts).map(([name, verdict]) => ({ name, ...verdict }));
}

function ports({ port, lane }: Facts): Verdict {
  if (lane !== "busy")
    return ok(`QUIC is on UDP port ${port}; the bulk lane is ${lane === "on" ? `on TCP port ${port}` : "off"}.`);
  const detail = `QUIC is on UDP port ${port}, but that TCP port is busy, so lanes can only be dialled from here.`;
  return warn(detail, "Free it, or set MESH_PORT.");
}

function lanDiscovery({ mdns, isLocalNetworkDenied }: Facts): Verdict {
  if (isLocalNetworkDenied) return warn(...LOCAL_NETWORK_DENIED);
  if (mdns === "on" || mdns === "off") return ok(`LAN discovery is ${mdns}.`);
  const cure = "Machines are still found at their last addresses, and through a relay.";
  return warn(`LAN discovery is not working: ${mdns}.`, cure);
}

function publicAddress(facts: Facts): Verdict {
  const found = publicOnly(facts.addresses);
  if (changesPorts(facts.reports, facts.port)) {
    const seen = [...new Set(facts.reports)].join(", ");
    return warn(
      `Seen as ${seen}: the router changes ports, which usually defeats hole punching.`,
      forwardPort(facts.port),
    );
  }
  if (found.length > 0) return ok(`${found.join(", ")}.`);
  const reporter = facts.usesPublicRelays
    ? "port 7842 of the public relays"
    : facts.quicPort && `port ${facts.quicPort} of the relay, if it is a stock one`;
  const cure = reporter ? `Allow outgoing UDP, including to ${reporter}.` : "See the udp check.";
  return facts.relays.length > 0 || facts.usesPublicRelays
    ? warn("Unknown: nothing outside has reported it, so holes cannot be punched.", cure)
    : ok("Unknown, as there is no relay to report it.");
}

function udp(facts: Facts): Verdict {
  const direct = facts.peers.filter(({ machine }) => machine.path === "direct").map(({ machine }) => machine.name);
  if (direct.length > 0) return ok(`UDP gets through to ${direct.join(", ")}.`);
  const host = relayedRelayHost(facts);
  if (!host) return ok("Not tested, as no machine outside this network is online to test it with.");
  const detail = `Even ${host}, which has a public address, is reached only through the relay: UDP is blocked.`;
  return warn(detail, allowUdp(host));
}

function clock({ peers }: Facts): Verdict {
  const measured = peers.filter(({ skewMs }) => skewMs !== undefined);
  const skewed = measured.flatMap(({ machine, skewMs = 0 }) =>
    Math.abs(skewMs) > SKEW_WARNING_MS
      ? `${machine.name} is ${formatDuration(Math.abs(skewMs))} ${skewMs > 0 ? "ahead" : "behind"}`
      : [],
  );
  if (measured.length === 0) return ok("No machine is online to compare with.");
  if (skewed.length === 0) return ok("Within a minute of every machine that is online.");
  const detail = `Clocks differ: ${skewed.join(", ")}. mesh works, but times will mislead.`;
  return warn(detail, "Turn on time synchronisation.");
}

/** An unreachable machine is a failure only when it was asked about: laptops do sleep. */
export function diagnoseMachine(facts: Facts, peer: PeerFacts, wasAsked: boolean): Check {
  const { name, path, rttMs, lastSeenAt } = peer.machine;
  if (path === null || peer.isSilent) {
    const [reason, cure] = whyUnreachable(facts, peer);
    const detail = `Unreachable, ${lastSeenAt ? `last seen ${formatAgo(lastSeenAt)}` : "never seen"}. ${reason}`;
    return { name, status: wasAsked ? "fail" : "warn", detail, cure };
  }
  const timing = `Path: ${path}${rttMs === null ? "" : `, ${rttMs} ms`}.`;
  if (path !== "relay") return { name, ...ok(timing) };
  const [reason, cure] = whyRelayed(facts, peer);
  return { name, ...warn(`${timing} ${reason}`, cure) };
}

function whyUnreachable(facts: Facts, { machine, refusal, hasStopped }: PeerFacts): [string, string] {
  if (refusal?.code === "version_mismatch") return [refusal.message, refusal.suggestion];
  if (refusal) return [`It answers, but refuses this machine: ${refusal.message}`, "Pair the two again."];
  if (hasStopped) return ["Its daemon was stopped.", `Run mesh up on ${machine.name}.`];
  if (facts.isLocalNetworkDenied && machine.addresses.some(isPrivateAddress)) return LOCAL_NETWORK_DENIED;
  if (isRelayWorking(facts)) {
    const reason = "The relay works from here, so it is most likely off, asleep or without a network.";
    return [reason, "Wake it, and run mesh doctor there."];
  }
  const cure =
    facts.relays.length > 0 || facts.usesPublicRelays
      ? "See the relay check."
      : `If it is on another network: ${OWN_RELAY}`;
  return ["It is not at its last addresses, and no relay is there to find it: it is off, or has moved.", cure];
}

function whyRelayed(facts: Facts, { machine }: PeerFacts): [string, string] {
  if (facts.isLocalNetworkDenied && machine.addresses.some(isPrivateAddress)) return LOCAL_NETWORK_DENIED;
  const host = relayedRelayHost(facts);
  if (host) return ["UDP seems to be blocked between here and the internet.", allowUdp(host)];
  if (changesPorts(facts.reports, facts.port))
    return ["This machine's router changes ports (a symmetric NAT).", forwardPort(facts.port)];
  const theirs = publicOnly(machine.addresses);
  if (theirs.length === 0 || publicOnly(facts.addresses).length === 0) {
    const who = theirs.length === 0 ? machine.name : "This machine";
    const reason = `${who} does not know its public address: UDP is blocked there, or nothing reports it.`;
    return [reason, "Run mesh doctor on both machines."];
  }
  const theirPort = portOf(machine.addresses.find(isPrivateAddress)) ?? facts.port;
  const reason = changesPorts(theirs, theirPort)
    ? "Its router changes ports (a symmetric NAT)."
    : "Hole punching failed, most likely at a firewall.";
  return [reason, `Forward UDP port ${theirPort} to ${machine.name} on its router, or stay on the relay.`];
}

function relayedRelayHost({ peers }: Facts): string | undefined {
  if (peers.some(({ machine }) => machine.path === "direct")) return undefined;
  return peers.find(({ machine, isRelayHost }) => isRelayHost && machine.path === "relay")?.machine.name;
}

function publicOnly(addresses: string[]): string[] {
  return addresses.filter((address) => !isPrivateAddress(address));
}

function changesPorts(seen: string[], port: number): boolean {
  return seen.length > 0 && seen.every((address) => portOf(address) !== port);
}

function portOf(address = ""): number | undefined {
  return parseSocketAddress(address)?.port;
}

function forwardPort(port: number): string {
  return `Forward UDP port ${port} to this machine on the router, or stay on the relay.`;
}

function allowUdp(host: string): string {
  return `Allow outgoing UDP on this network, and open mesh's UDP port on ${host}.`;
}
