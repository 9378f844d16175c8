/** The verdict of `mesh doctor` on this machine's relays. Pure. */
import type { RelayProblem } from "../../../net/relay/probe.js";
import type { Check } from "../api.js";

export interface RelayFacts {
  setting: string;
  usesPublicRelays: boolean;
  /** The public relays have taken the place of the fleet's. */
  isFallingBack: boolean;
  relays: ({ url: string } & Partial<RelayProblem>)[];
  /** The relay that the engine has chosen. */
  relayUrl: string | null;
  /** Some relay has accepted this machine's key. */
  isRelayConnected: boolean;
}

type Verdict = Omit<Check, "name">;

export const OWN_RELAY = "On a machine with a public address, run: mesh relay enable --url http://HOST:8782";

export function isRelayWorking({ relayUrl, isRelayConnected, relays }: RelayFacts): boolean {
  return relayUrl !== null && isRelayConnected && !relays.some(({ url, problem }) => url === relayUrl && problem);
}

export function diagnoseRelay(facts: RelayFacts): Verdict {
  const { setting, usesPublicRelays, relays, relayUrl } = facts;
  if (setting === "off")
    return { status: "ok", detail: "Relays are off, so only machines that can be dialled directly are reached." };
  if (relays.some(({ problem }) => problem)) return brokenRelays(facts);
  if (isRelayWorking(facts)) {
    const isPublic = usesPublicRelays || facts.isFallingBack;
    return { status: "ok", detail: `Using ${isPublic ? "the public relay " : ""}${relayUrl}.` };
  }
  if (usesPublicRelays) {
    const needs = "They need WebSockets on TCP port 443, with no HTTP proxy or TLS inspection in the way.";
    const cure = `${needs} A relay of your own works through both. ${OWN_RELAY}`;
    return { status: "warn", detail: "None of the public relays has been reached.", cure };
  }
  if (relays.length === 0) {
    const detail = "The fleet has no relay, so machines behind different NATs cannot meet.";
    return { status: "warn", detail, cure: OWN_RELAY };
  }
  const cure = "If that lasts, it refuses this machine. A stock relay may want MESH_RELAY_TOKEN.";
  return { status: "warn", detail: "The relay answers, but this machine is not connected to it.", cure };
}

function brokenRelays(facts: RelayFacts): Verdict {
  const broken = facts.relays.filter(({ problem }) => problem);
  const details = broken.map(({ url, problem, refusesWebSockets }) =>
    refusesWebSockets ? `${url} answers, but refuses WebSockets: ${problem}.` : `${url} cannot be reached: ${problem}.`,
  );
  const cures = [
    broken.some(({ refusesWebSockets }) => refusesWebSockets)
      ? "Have its reverse proxy pass /relay over HTTP/1.1, with the Upgrade and Connection headers."
      : "Check that its daemon is up (mesh relay status, there) and that its TCP port is open.",
  ];
  if (facts.isFallingBack && isRelayWorking(facts)) {
    details.push(`The public relay ${facts.relayUrl} is used meanwhile.`);
    cures.push("If it is gone for good, run: mesh relay disable MACHINE");
  }
  const status = broken.length === facts.relays.length ? "fail" : "warn";
  return { status, detail: details.join(" "), cure: cures.join(" ") };
}
