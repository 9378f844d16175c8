import { z } from "zod";
import { SystemText, type RouteSpec } from "../../base/schemas.js";

export const RelayStatus = z.object({
  setting: z.string().describe("MESH_RELAY"),
  usesPublicRelays: z.boolean(),
  serving: z
    .object({
      url: z.string(),
      listen: z.string(),
      tls: z.boolean(),
      clients: z.int(),
      problem: z.string().nullable(),
    })
    .nullable(),
  relays: z.array(z.object({ machine: z.string(), url: z.string() })).describe("The fleet's relays"),
  warnings: z.array(z.string()),
});

export const Check = z.object({
  name: z.string(),
  status: z.enum(["ok", "warn", "fail"]),
  detail: z.string(),
  cure: z.string().optional(),
});

export type RelayStatus = z.infer<typeof RelayStatus>;
export type Check = z.infer<typeof Check>;

export const networkRoutes = {
  "GET /v1/relay": { summary: "The fleet's relays, and the one served here", reply: RelayStatus },
  "POST /v1/relay/enable": {
    summary: "Serve a relay from this machine",
    body: z.strictObject({
      url: z.string().max(200),
      listen: z.string().max(200).optional().describe("HOST:PORT or PORT; by default the URL's port on every address"),
      certFile: SystemText.optional(),
      keyFile: SystemText.optional(),
    }),
    reply: RelayStatus,
  },
  "POST /v1/relay/disable": {
    summary: "Stop serving a relay here, or stop the fleet using another machine's",
    body: z.strictObject({ machine: z.string().optional() }),
    reply: RelayStatus,
  },
  "POST /v1/relay/use": {
    summary: "Make a worker's relay one of the fleet's",
    body: z.strictObject({ machine: z.string() }),
    reply: RelayStatus,
  },
  "GET /v1/doctor": {
    summary: "Check this machine, and its path to each other machine or to one",
    query: z.strictObject({ machine: z.string().optional() }),
    reply: z.object({
      ok: z.boolean(),
      checks: z.array(Check),
      machines: z.array(Check.extend({ path: z.string().nullable() })),
    }),
  },
} as const satisfies Record<string, RouteSpec>;
