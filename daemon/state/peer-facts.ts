/** What a peer reports about itself, as the address book stores it. */
import { z } from "zod";
import { MAX_ADDRESSES, parseSocketAddress } from "../../certs/addresses.js";
import { RelayUrl } from "../../certs/records.js";
import { Gpu } from "../base/schemas.js";

const Short = z.string().max(256);

export const Addresses = z.object({
  addresses: z.array(Short.refine((text) => parseSocketAddress(text) !== undefined)).max(MAX_ADDRESSES),
  relayUrl: RelayUrl.nullable(),
});

export const Profile = z.object({
  hostname: Short,
  platform: Short,
  arch: Short,
  version: Short,
  gpus: z.array(Gpu).max(64).default([]),
  /** What it has that release 0.3.0 lacks. See `feature` in an operation's declaration. */
  features: z.array(Short).max(256).default([]),
  /** A relay that it serves, which a member may choose for the fleet. */
  relayOffer: RelayUrl.optional(),
});

const Text = z.string().max(1000);
const Space = z.object({ totalBytes: z.number(), freeBytes: z.number() });

export const System = z.object({
  os: Text,
  kernel: Text,
  user: Text.describe("Whom commands run as"),
  shell: Text,
  home: Text,
  uptimeSec: z.number(),
  cpus: z.int(),
  load: z.array(z.number()).max(3).nullable(),
  memory: Space,
  disk: Space.nullable().describe("The disk that holds the home folder"),
  localAddresses: z.array(Text).max(64),
  capabilities: z.array(Text).max(64).describe("What the caller may do there"),
  screenshot: z.object({ available: z.boolean(), problem: Text.nullable() }),
  gpuProbe: z.object({
    status: z.enum(["ok", "none", "failed"]).describe("none: there is no card; failed: unknown"),
    problem: Text.nullable(),
  }),
  gpus: z
    .array(
      Gpu.extend({
        memoryUsedMiB: z.number().nullable(),
        utilizationPercent: z.number().nullable(),
        reservedBy: z
          .object({ jobId: Text.nullable(), name: Text.nullable() })
          .nullable()
          .describe("Both null for a job that the caller may not see"),
      }),
    )
    .max(64),
});

export type System = z.infer<typeof System>;
export type Addresses = z.infer<typeof Addresses>;
export type Profile = z.infer<typeof Profile>;
