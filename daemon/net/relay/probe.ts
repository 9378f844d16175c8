/** Checks of a relay. None proves a key, so none displaces this machine's real connection. */
import { randomBytes } from "node:crypto";
import { httpProxyFor } from "./http-proxy.js";
import { requestRelay, upgradeAtRelay } from "./request.js";

export interface RelayProblem {
  problem: string;
  /** It answers plain requests, as a reverse proxy does that lacks the upgrade headers. */
  refusesWebSockets?: boolean;
}

/** Undefined when it answers. */
export async function pingRelay(url: string, ms: number): Promise<RelayProblem | undefined> {
  const answer = await requestRelay(new URL("/ping", url), {}, ms);
  if ("problem" in answer) return { problem: answer.problem };
  const { statusCode } = answer.response;
  return statusCode === 200 ? undefined : { problem: `it answered /ping with status ${statusCode}` };
}

/** Undefined when it answers, and also takes a WebSocket. Each step has `ms`. */
export async function probeRelay(url: string, ms: number, token?: string): Promise<RelayProblem | undefined> {
  const silence = await pingRelay(url, ms);
  if (silence) return silence;
  const headers = {
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": randomBytes(16).toString("base64"),
    "sec-websocket-protocol": "iroh-relay-v2, iroh-relay-v1",
    ...(token && { authorization: `Bearer ${token}` }),
  };
  const upgraded = await upgradeAtRelay(url, headers, ms);
  if ("problem" in upgraded) return { problem: upgraded.problem, refusesWebSockets: true };
  upgraded.socket.destroy();
  return undefined;
}

/**
 * Whether it is iroh's own relay server, and the engine can reach it unaided: with no HTTP proxy, and trusting only the
 * public authorities. Undefined when it does not answer.
 */
export async function isStockRelay(url: string, ms: number): Promise<boolean | undefined> {
  const ping = new URL("/ping", url);
  const answer = await requestRelay(ping, {}, ms);
  if ("problem" in answer || answer.response.statusCode !== 200) return undefined;
  // iroh's server lets browsers time it, and mesh's does not.
  if (!answer.response.headers["access-control-allow-origin"] || httpProxyFor(url)) return false;
  if (ping.protocol === "http:") return true;
  const { rootCertificates } = await import("node:tls");
  return "response" in (await requestRelay(ping, { ca: [...rootCertificates] }, ms));
}
