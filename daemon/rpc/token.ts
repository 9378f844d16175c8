/**
 * The loopback server's tokens. The one in daemon.json allows everything. A scoped token is a description of a client,
 * signed with that one, so the daemon stores nothing and a holder cannot widen it.
 */
import { createHmac, timingSafeEqual } from "node:crypto";
import type { Client } from "./caller.js";

export function scopedToken(daemonToken: string, client: Client): string {
  const claims = Buffer.from(JSON.stringify(client)).toString("base64url");
  return `${claims}.${sign(daemonToken, claims)}`;
}

/** Undefined for a token that is not valid. */
export function readToken(daemonToken: string, token: string): Client | undefined {
  if (isEqual(token, daemonToken)) return {};
  const [claims = ""] = token.split(".", 1);
  if (!isEqual(token, `${claims}.${sign(daemonToken, claims)}`)) return undefined;
  return JSON.parse(Buffer.from(claims, "base64url").toString()) as Client;
}

function sign(daemonToken: string, claims: string): string {
  return createHmac("sha256", daemonToken).update(claims).digest("base64url");
}

function isEqual(given: string, expected: string): boolean {
  const bytes = Buffer.from(given);
  return bytes.length === expected.length && timingSafeEqual(bytes, Buffer.from(expected));
}
