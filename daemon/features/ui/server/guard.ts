/**
 * The page is a shell on every machine. Cookies are shared by all ports of a host, and a forwarded port puts other
 * people's pages on this one, so there is no cookie. The page keeps its session in storage, which belongs to one port,
 * and sends it in a header.
 */
import { createHash, randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { MeshError } from "../../../base/errors.js";
import { SOCKET_PROTOCOL } from "../protocol.js";

export function securityHeaders(host: string): Record<string, string> {
  const policy = [
    "default-src 'none'",
    "script-src 'self'",
    // xterm.js writes its colours and sizes as inline styles. With no outside source allowed, a style can leak nothing.
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' blob:",
    `connect-src 'self' ws://${host}`,
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ];
  return {
    "content-security-policy": policy.join("; "),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
  };
}

/** For every request. Another site may link to the page, whose URLs only show things, and may do nothing else. */
export function requireOwnOrigin({ method, headers, url = "" }: IncomingMessage, host: string): void {
  const refusal = (message: string): MeshError =>
    new MeshError("forbidden_origin", message, { suggestion: "Open the link that mesh ui prints, as it is." });
  // A site that rebinds its own name to 127.0.0.1 still sends that name.
  if (headers.host !== host) throw refusal(`The page is served only as ${host}.`);

  // A browser leaves Origin out only of a plain GET.
  const needsOrigin = method !== "GET" || headers.upgrade !== undefined;
  const isForeign = headers.origin === undefined ? needsOrigin : headers.origin !== `http://${host}`;
  const isFromOtherSite = !["same-origin", "none"].includes(headers["sec-fetch-site"] ?? "none");
  const isLink = headers["sec-fetch-dest"] === "document" && !url.startsWith("/api/");
  if (isForeign || (isFromOtherSite && !isLink)) throw refusal("The request did not come from mesh's own page.");
}

/** The secret that a request presents, or an empty string. */
export function secretOf({ headers }: IncomingMessage): string {
  const [protocol, session] = headers["sec-websocket-protocol"]?.split(/ *, */) ?? [];
  return (protocol === SOCKET_PROTOCOL ? session : /^Bearer (\S+)$/.exec(headers.authorization ?? "")?.[1]) ?? "";
}

/** Random secrets, each of which stands for a value. They are kept as hashes, so a look-up's time tells nothing. */
export class Secrets<Value> {
  readonly #entries = new Map<string, { value: Value; expiresAt: number }>();

  issue(value: Value, lifeMs = Infinity): string {
    for (const [key, { expiresAt }] of this.#entries) if (expiresAt <= Date.now()) this.#entries.delete(key);
    const secret = randomBytes(32).toString("hex");
    this.#entries.set(hash(secret), { value, expiresAt: Date.now() + lifeMs });
    return secret;
  }

  get(secret: string): Value | undefined {
    const entry = this.#entries.get(hash(secret));
    return entry && Date.now() < entry.expiresAt ? entry.value : undefined;
  }

  /** The value, for the last time. */
  spend(secret: string): Value | undefined {
    const value = this.get(secret);
    this.#entries.delete(hash(secret));
    return value;
  }
}

function hash(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}
