import type { FastifyRequest } from "fastify";
import { MeshError } from "../../base/errors.js";
import type { Client } from "../caller.js";
import { readToken } from "../token.js";

const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?$/i;

/** Without these checks any web page, or any other user of this machine, would have a shell on the whole fleet. */
export function authenticate({ headers, routeOptions }: FastifyRequest, daemonToken: string): Client {
  // A page that rebinds its own name to 127.0.0.1 still sends that name.
  if (!LOOPBACK_HOST.test(headers.host ?? ""))
    throw new MeshError("forbidden_origin", "The Host header is not a loopback address.");
  if (headers.origin !== undefined)
    throw new MeshError("forbidden_origin", "Requests with an Origin header are refused.");
  if (routeOptions.url === "/v1/health") return {};

  const client = readToken(daemonToken, /^bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1] ?? "");
  if (client) return client;
  throw new MeshError("unauthorized", "The token is missing or wrong. It is new at each start of the daemon.");
}
