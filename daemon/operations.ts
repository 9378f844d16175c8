/** Every route, by method and path. The servers, the OpenAPI document and the clients' types all come from here. */
import type { z } from "zod";
import type { RouteSpec } from "./base/schemas.js";
import { parseInput, parseReply } from "./base/validate.js";
import { agentRoutes } from "./features/agents/api.js";
import { agentLocalRoutes } from "./features/agents/settings-api.js";
import { auditRoutes } from "./features/audit/api.js";
import { execLocalRoutes, execRoutes } from "./features/exec/api.js";
import { fileRoutes } from "./features/files/api.js";
import { forwardLocalRoutes, forwardRoutes } from "./features/forwards/api.js";
import { jobRoutes } from "./features/jobs/api.js";
import { machineListRoutes } from "./features/machines/api.js";
import { networkRoutes } from "./features/relay/api.js";
import { screenLocalRoutes, screenRoutes } from "./features/screen/api.js";
import { systemLocalRoutes, systemRoutes } from "./features/system/api.js";
import { terminalLocalRoutes, terminalRoutes } from "./features/terminals/api.js";
import { transferLocalRoutes, transferRoutes } from "./features/transfers/api.js";
import { pairingRoutes } from "./fleet/pairing/api.js";
import { peerRoutes } from "./fleet/presence/api.js";

/** Served on the loopback alone. */
export const LOCAL_ROUTES = {
  ...machineListRoutes,
  ...pairingRoutes,
  ...auditRoutes,
  ...networkRoutes,
  ...execLocalRoutes,
  ...terminalLocalRoutes,
  ...transferLocalRoutes,
  ...forwardLocalRoutes,
  ...screenLocalRoutes,
  ...systemLocalRoutes,
  ...agentLocalRoutes,
};

/** Served behind the gate; clients reach `/v1/REST` as `/v1/machines/:machine/REST`. */
export const MACHINE_ROUTES = {
  ...execRoutes,
  ...terminalRoutes,
  ...jobRoutes,
  ...fileRoutes,
  ...transferRoutes,
  ...forwardRoutes,
  ...screenRoutes,
  ...systemRoutes,
  ...agentRoutes,
};

/** A machine route's key as a client of the loopback writes it. */
export function forwardedKey(key: string): string {
  return key.replace(" /v1", " /v1/machines/:machine");
}

/** The methods of those routes that have this path. */
export function methodsAt(path: string, keys: string[]): string[] {
  return keys.flatMap((key) => {
    const [method = "", pattern = ""] = key.split(" ");
    return new RegExp(`^${pattern.replaceAll(".", "\\.").replace(/:\w+/g, "[^/]+")}$`).test(path) ? [method] : [];
  });
}

export const ROUTES = { ...LOCAL_ROUTES, ...MACHINE_ROUTES, ...peerRoutes };

export type LocalKey = keyof typeof LOCAL_ROUTES;
export type MachineKey = keyof typeof MACHINE_ROUTES;
export type PeerKey = keyof typeof peerRoutes;
export type RouteKey = keyof typeof ROUTES;

type Part = "params" | "query" | "body";
type Spec<K extends RouteKey> = (typeof ROUTES)[K];

/** What a caller sends. */
export type Input<K extends RouteKey> = { [P in Part & keyof Spec<K>]: z.input<Spec<K>[P]> };
/** What a handler gets. */
export type Parsed<K extends RouteKey> = { [P in Part & keyof Spec<K>]: z.output<Spec<K>[P]> };
export type Reply<K extends RouteKey> = Spec<K> extends { reply: infer Schema } ? z.output<Schema> : unknown;

export function checkRequest(key: RouteKey, { query, body }: { query?: unknown; body?: unknown }): void {
  const spec: RouteSpec = ROUTES[key];
  if (spec.query) parseInput(spec.query, query ?? {});
  if (spec.body) parseInput(spec.body, body ?? {});
}

/** For a reply that another machine made. */
export function checkReply<K extends RouteKey>(key: K, reply: unknown): Reply<K> {
  const spec: RouteSpec = ROUTES[key];
  return (spec.reply ? parseReply(spec.reply, reply) : reply) as Reply<K>;
}
