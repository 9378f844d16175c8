/** One HTTP request to a relay, through the user's HTTP proxy if there is one. */
import { request as httpRequest, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import type { RequestOptions } from "node:https";
import { isIP, type Socket } from "node:net";
import { ignore } from "../../base/async.js";
import { messageOf } from "../../base/errors.js";
import { httpProxyFor } from "./http-proxy.js";

export interface Answer {
  response: IncomingMessage;
  /** Set when the connection was upgraded. */
  socket?: Socket;
}

export interface Failure {
  problem: string;
  /** Something took the connection, so trying again at once would not help. */
  wasReached: boolean;
}

export interface Upgraded extends Answer {
  socket: Socket;
}

/** When the proxy fails it tries without, since a laptop leaves the office and many proxies pass only port 443. */
export async function requestRelay(url: URL, options: RequestOptions, ms: number): Promise<Answer | Failure> {
  const proxy = httpProxyFor(url.href);
  if (!proxy) return send(url, options, ms);
  const giveUpAt = performance.now() + ms;
  const proxied = await sendThrough(proxy, url, options, (ms * 2) / 3);
  if ("response" in proxied) return proxied;
  const direct = await send(url, options, giveUpAt - performance.now());
  if ("response" in direct) return direct;
  const problem = `through HTTPS_PROXY, ${proxied.problem}; without it, ${direct.problem}`;
  return { problem, wasReached: proxied.wasReached || direct.wasReached };
}

/** Asks a relay to upgrade a new connection. */
export async function upgradeAtRelay(
  url: string,
  headers: OutgoingHttpHeaders,
  ms: number,
): Promise<Upgraded | Failure> {
  const answer = await requestRelay(new URL("/relay", url), { headers }, ms);
  if ("problem" in answer) return answer;
  const { response, socket } = answer;
  return socket ? { response, socket } : { problem: `status ${response.statusCode}`, wasReached: true };
}

async function sendThrough(proxy: string, url: URL, options: RequestOptions, ms: number): Promise<Answer | Failure> {
  if (!/^https?:/i.test(proxy) || !URL.canParse(proxy))
    return { problem: "which is not an http(s):// URL", wasReached: false };
  const { HttpsProxyAgent } = await import("https-proxy-agent");
  const tunnel = new AbortController();
  const agent = new HttpsProxyAgent(proxy, { signal: tunnel.signal });
  let status: number | undefined;
  agent.once("proxyConnect", ({ statusCode }: { statusCode: number }) => (status = statusCode));
  const answer = await send(url, { ...options, agent }, ms);
  // Ending the request does not end a tunnel that is still being set up.
  if (!("socket" in answer)) tunnel.abort();
  if (status !== undefined && status !== 200) return { problem: `the proxy answered ${status}`, wasReached: true };
  return "problem" in answer ? { ...answer, wasReached: status !== undefined } : answer;
}

async function send(url: URL, options: RequestOptions, ms: number): Promise<Answer | Failure> {
  const request = url.protocol === "https:" ? (await import("node:https")).request : httpRequest;
  // The public relays' names end in a dot, which TLS does not allow.
  const host = url.hostname.replace(/[[\]]|\.$/g, "");
  const outgoing = request(url, { agent: false, servername: isIP(host) ? "" : host, ...options });
  let wasReached = false;
  let deadline: NodeJS.Timeout | undefined;
  return new Promise<Answer | Failure>((resolve) => {
    const end = (result: Answer | Failure): void => {
      resolve(result);
      outgoing.destroy();
    };
    deadline = setTimeout(() => end({ problem: "it did not answer in time", wasReached }), ms);
    outgoing.on("socket", (socket) => socket.once("connect", () => (wasReached = true)));
    outgoing.on("upgrade", (response, socket, head) => {
      if (head.length > 0) socket.unshift(head);
      resolve({ response, socket: socket.setNoDelay().on("error", ignore) });
    });
    outgoing.on("response", (response) => end({ response }));
    outgoing.on("error", (error: NodeJS.ErrnoException) => {
      end({ problem: messageOf(error) || String(error.code), wasReached });
    });
    outgoing.end();
  }).finally(() => clearTimeout(deadline));
}
