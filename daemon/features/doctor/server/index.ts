/** Gathers the facts that `diagnosis.ts` judges. */
import { VERSION } from "../../../base/version.js";
import type { Named } from "../../../fleet/directory/directory.js";
import type { Fleet } from "../../../fleet/fleet.js";
import { probeRelay } from "../../../net/relay/probe.js";
import type { Reply } from "../../../operations.js";
import { loadLibc } from "../../../platform/libc.js";
import type { LoginEnvironment } from "../../../platform/login-env.js";
import { checkStateFolder } from "../../../state/health.js";
import type { Check } from "../../relay/api.js";
import { diagnoseMachine, diagnoseNetwork, type Facts, type PeerFacts } from "./diagnosis.js";

const PROBE_MS = 2000;

export async function examine(
  home: string,
  fleet: Fleet,
  login: LoginEnvironment,
  only: Named | undefined,
): Promise<Reply<"GET /v1/doctor">> {
  const { trust, network, peers, directory, settings } = fleet;
  const [relays] = await Promise.all([
    Promise.all(network.relays.urls.map(async (url) => ({ url, problem: await probeRelay(url, PROBE_MS) }))),
    ...peers.all().map(async (peer) => (await peer.reach(PROBE_MS))?.heartbeat.probe(PROBE_MS / 2)),
  ]);
  const others = directory.machines().filter(({ isLocal }) => !isLocal);
  const describe = (machine: PeerFacts["machine"]): PeerFacts => {
    const peer = peers.get(machine.id);
    return {
      machine,
      isSilent: peer?.session?.heartbeat.isSuspect ?? false,
      skewMs: peer?.session?.heartbeat.skewMs,
      refusal: peer?.refusal?.toJSON(),
      saidGoodbye: peer?.saidGoodbye ?? false,
      isRelayHost: trust.fellow(machine.id)?.relayUrl !== undefined,
    };
  };
  const facts: Facts = {
    setting: settings.relay,
    usesPublicRelays: network.relays.usePublic,
    relays,
    port: network.port,
    lane: !network.lanes ? "off" : network.lanes.port ? "on" : "busy",
    ...network.whereabouts(),
    reports: [...fleet.publicAddress.reports.values()],
    mdns: settings.mdns ? (fleet.reachability.lan?.problem ?? "on") : "off",
    peers: others.map(describe),
  };
  const checks = [
    {
      name: "daemon",
      status: "ok" as const,
      detail: `mesh ${VERSION} is running as ${trust.name}, pid ${process.pid}.`,
    },
    checkStateFolder(home),
    ...(await checkShell(login)),
    ...checkCommands(),
    ...diagnoseNetwork(facts),
    ...fleet
      .warnings()
      .map((detail) => ({ name: "warning", status: trust.self ? ("warn" as const) : ("fail" as const), detail })),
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

function checkCommands(): Check[] {
  const failure = process.platform === "linux" && loadLibc();
  if (!(failure instanceof Error)) return [];
  const detail =
    `The optional package koffi did not load (${failure.message.split("\n", 1).join()}). ` +
    "Commands cannot open /dev/stdin or /dev/stderr, and one that a real-time signal kills is reported as exit 0.";
  return [
    {
      name: "commands",
      status: "warn",
      detail,
      cure: "Restart mesh. If that does not help, install it again with its optional dependencies.",
    },
  ];
}
