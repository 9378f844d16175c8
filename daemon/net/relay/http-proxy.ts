/** Which HTTP proxy leads to a relay, by the variables that curl reads. */
import { BlockList, isIP } from "node:net";

const LOOPBACK = ["localhost", "127.0.0.0/8", "::1"];

/** `HTTPS_PROXY` serves an `http://` relay too, because either needs a tunnel. */
export function httpProxyFor(relayUrl: string, env = process.env): string | undefined {
  const proxy = (env.https_proxy || env.HTTPS_PROXY)?.trim();
  if (!proxy) return undefined;
  const { hostname, port, protocol } = new URL(relayUrl);
  const host = hostname.replace(/[[\]]|\.$/g, "");
  const ownPort = port || (protocol === "https:" ? "443" : "80");
  const exceptions = (env.no_proxy || env.NO_PROXY || "").toLowerCase().split(/[\s,]+/);
  if ([...LOOPBACK, ...exceptions].some((entry) => covers(entry, host, ownPort))) return undefined;
  return proxy.includes("://") ? proxy : `http://${proxy}`;
}

function covers(entry: string, host: string, port: string): boolean {
  const name = (isIP(entry) ? entry : entry.replace(new RegExp(`:${port}$`), "")).replace(/^\*?\.|[[\]]|\.$/g, "");
  if (name === "*" || name === host) return true;
  if (!isIP(host)) return name !== "" && host.endsWith(`.${name}`);
  const [, network = "", bits] = /^(.+)\/(\d+)$/.exec(name) ?? [];
  const family = isIP(host) === 6 ? "ipv6" : "ipv4";
  if (isIP(network) !== isIP(host) || Number(bits) > (family === "ipv6" ? 128 : 32)) return false;
  const range = new BlockList();
  range.addSubnet(network, Number(bits), family);
  return range.check(host, family);
}
