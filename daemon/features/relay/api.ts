import { z } from "zod";
import { SystemText } from "../../base/schemas.js";
import { operation } from "../../rpc/operation.js";

export const GuestRate = z
  .number()
  .min(1)
  .max(100_000)
  .describe("MB/s that machines outside the fleet may use, together");

export const RelayStatus = z.object({
  setting: z.string().describe("MESH_RELAY"),
  usesPublicRelays: z.boolean(),
  serving: z
    .object({
      url: z.string(),
      listen: z.string(),
      tls: z.boolean(),
      clients: z.int(),
      guestRate: GuestRate.optional(),
      problem: z.string().nullable(),
    })
    .nullable(),
  relays: z.array(z.object({ machine: z.string(), url: z.string() })).describe("The fleet's relays"),
  warnings: z.array(z.string()),
});

export type RelayStatus = z.infer<typeof RelayStatus>;

export const status = operation({
  route: "GET /v1/relay",
  summary: "The fleet's relays, and the one served here",
  needs: "owner",
  output: RelayStatus,
});

export const enable = operation({
  route: "POST /v1/relay/enable",
  summary: "Serve a relay from this machine",
  needs: "owner",
  input: {
    url: z.string().max(200),
    listen: z.string().max(200).optional().describe("HOST:PORT or PORT; by default the URL's port on every address"),
    certFile: SystemText.optional(),
    keyFile: SystemText.optional(),
    guestRate: GuestRate.optional(),
  },
  output: RelayStatus,
});

export const disable = operation({
  route: "POST /v1/relay/disable",
  summary: "Stop serving a relay here, or stop the fleet using another machine's",
  needs: "owner",
  input: { machine: z.string().optional() },
  output: RelayStatus,
});

export const use = operation({
  route: "POST /v1/relay/use",
  summary: "Make a worker's relay one of the fleet's",
  needs: "owner",
  input: { machine: z.string() },
  output: RelayStatus,
});
