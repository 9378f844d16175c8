import { timingSafeEqual } from "node:crypto";
import type { FastifyRequest } from "fastify";
import { MeshError } from "../../base/errors.js";

const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?$/i;

/** Without these checks any web page, or any other user of this machine, would have a shell on the whole fleet. */
export function checkLocalCaller({ headers, routeOptions }: FastifyRequest, token: string): MeshError | undefined {
  // A page that rebinds its own name to 127.0.0.1 still sends that name.
  if (!LOOPBACK_HOST.test(headers.host ?? ""))
    return new MeshError("forbidden_origin", "The Host header is not a loopback address.");
  if (headers.origin !== undefined)
    return new MeshError("forbidden_origin", "Requests with an Origin header are refused.");
  if (routeOptions.url === "/v1/health") return undefined;
  const given = Buffer.from(/^bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1] ?? "");
  const expected = Buffer.from(token);
  if (given.length === expected.length && timingSafeEqual(given, expected)) return undefined;
  return new MeshError("unauthorized", "The token is missing or wrong. It is new at each start of the daemon.");
}
