/** Gathers the facts that `diagnosis.ts` judges. */
import { existsSync } from "node:fs";
import { VERSION } from "../../../base/version.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import type { Trust } from "../../../fleet/membership/trust.js";
import type { Peers } from "../../../fleet/presence/peers.js";
import type { PublicAddress } from "../../../fleet/presence/public-address.js";
import type { Reachability } from "../../../fleet/presence/reachability.js";
import type { Network } from "../../../net/link.js";
import { probeRelay } from "../../../net/relay/probe.js";
import { loadLibc } from "../../../platform/libc.js";
import type { LoginEnvironment } from "../../../platform/login-env.js";
import type { Named } from "../../../rpc/caller.js";
import type { Output } from "../../../rpc/operation.js";
import type { Router } from "../../../rpc/router.js";
import type { Settings } from "../../../state/settings.js";
import * as api from "../api.js";
import type { Check } from "../api.js";
import { checkStateFolder } from "../state-folder.js";
import { diagnoseMachine, diagnoseNetwork, type Facts, type PeerFacts } from "./diagnosis.js";
import { isLocalNetworkDenied } from "./local-network.js";

const PROBE_MS = 2000;

interface Dependencies {
  home: string;
  settings: Settings;
  login: LoginEnvironment;
  trust: Pick<Trust, "id" | "name" | "self" | "fleetPeer">;
  network: Pick<Network, "relays" | "isFallingBack" | "isRelayConnected" | "port" | "laneState" | "ownAddresses">;
  peers: Pick<Peers, "all" | "get" | "needs" | "reach">;
  directory: Pick<Directory, "resolve" | "describe" | "machines">;
  publicAddress: Pick<PublicAddress, "reports">;
  reachability: Pick<Reachability, "lan">;
  warnings: () => string[];
}

export function serveDoctor(router: Router, deps: Dependencies): void {
  router.serve(api.examine, ({ machine }) => examine(deps, machine ? deps.directory.resolve(machine) : undefined));
}

async function examine(deps: Dependencies, only: Named | undefined): Promise<Output<typeof api.examine>> {
  const { home, login, trust, network, peers, directory, settings } = deps;
  // A worker of a large fleet links to few others, and the lack of a link to the rest is no fault.
  const isExamined = (id: string): boolean =>
    id === only?.id || peers.needs(id) || peers.get(id)?.session !== undefined;
  const { urls, custom } = network.relays;
  const [relays] = await Promise.all([
    Promise.all(urls.map(async (url) => ({ url, ...(await probeRelay(url, PROBE_MS, custom?.token)) }))),
    ...peers
      .all()
      .filter(({ id }) => isExamined(id))
      .map(async (peer) => (await peer.reach(PROBE_MS))?.heartbeat.probe(PROBE_MS / 2)),
    only && !peers.needs(only.id) && peers.reach(only.id),
  ]);
  const others = directory.machines().filter(({ id, isLocal }) => !isLocal && isExamined(id));
  const describe = (machine: PeerFacts["machine"]): PeerFacts => {
    const peer = peers.get(machine.id);
    return {
      machine,
      isSilent: peer?.session?.heartbeat.isSuspect ?? false,
      skewMs: peer?.session?.heartbeat.skewMs,
      refusal: peer?.refusal?.toJSON(),
      hasStopped: peer?.hasStopped ?? false,
      isRelayHost: trust.fleetPeer(machine.id)?.relayUrl !== undefined,
    };
  };
  const facts: Facts = {
    setting: settings.relay,
    usesPublicRelays: network.relays.usePublic,
    isFallingBack: network.isFallingBack,
    isRelayConnected: network.isRelayConnected,
    relays,
    quicPort: custom?.quicPort,
    port: network.port,
    lane: network.laneState,
    ...network.ownAddresses(),
    reports: [...deps.publicAddress.reports.values()],
    mdns: settings.mdns ? (deps.reachability.lan?.problem ?? "on") : "off",
    isLocalNetworkDenied: settings.mdns && (await isLocalNetworkDenied()),
    peers: others.map(describe),
  };
  const checks: Check[] = [
    { name: "daemon", status: "ok", detail: `mesh ${VERSION} is running as ${trust.name}, pid ${process.pid}.` },
    checkStateFolder(home),
    ...(await checkShell(login)),
    ...checkNode(),
    ...checkCommands(),
    ...diagnoseNetwork(facts),
    ...deps.warnings().map((detail): Check => ({ name: "warning", status: trust.self ? "warn" : "fail", detail })),
  ];
  const chosen = !only ? facts.peers : only.id === trust.id ? [] : [describe(directory.describe(only))];
  const machines = chosen.map((peer) => ({
    ...diagnoseMachine(facts, peer, only !== undefined),
    path: peer.machine.path,
  }));
  return { ok: [...checks, ...machines].every(({ status }) => status !== "fail"), checks, machines };
}

async function checkShell(login: LoginEnvironment): Promise<Check[]> {
  const { shell } = login;
  if (!/\/(nologin|false)$/.test(shell))
    return (await login.problems()).map((problem) => ({ name: "shell", status: "warn", ...problem }));
  const detail = `This account's shell is ${shell}, so no command, job or terminal can run here.`;
  return [{ name: "shell", status: "warn", detail, cure: "Run mesh down, then: SHELL=/bin/bash mesh up" }];
}

function checkNode(): Check[] {
  if (existsSync(process.execPath)) return [];
  const detail = `The Node that this daemon runs on, ${process.execPath}, is gone.`;
  return [{ name: "node", status: "warn", detail, cure: "Run: mesh restart" }];
}

function checkCommands(): Check[] {
  const failure = process.platform === "linux" && loadLibc();
  if (!(failure instanceof Error)) return [];
  const detail =
    `The optional package koffi did not load (${failure.message.split("\n", 1).join()}). ` +
    "Commands cannot open /dev/stdin or /dev/stderr, and one that a real-time signal kills is reported as exit 0.";
  const cure = "Restart mesh. If that does not help, install it again with its optional dependencies.";
  return [{ name: "commands", status: "warn", detail, cure }];
}
