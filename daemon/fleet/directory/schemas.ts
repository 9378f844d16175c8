/** How the API describes machines and guests. */
import { z } from "zod";
import { CapabilityList, Gpu, GuestBounds, MachineIdText, Time } from "../../base/schemas.js";

export const Machine = z.object({
  id: MachineIdText,
  name: z.string(),
  wantedName: z.string().nullable().describe("The name it asked for, when another machine holds that name"),
  hostname: z.string().nullable(),
  platform: z.string().nullable(),
  arch: z.string().nullable(),
  version: z.string().nullable(),
  role: z.enum(["member", "worker", "temporary"]),
  ephemeral: z.boolean().describe("It leaves the fleet when it stops"),
  tags: z.array(z.string()).describe("@TAG selects the machines that have it"),
  status: z
    .enum(["online", "offline", "unknown"])
    .describe("unknown: this is a worker of a large fleet, with no link to that machine and no member to ask"),
  reachable: z.boolean().describe("Online, and this machine may drive it"),
  isLocal: z.boolean(),
  temporary: z.boolean(),
  blocked: z.boolean().describe("This machine refuses its requests"),
  allowedHere: CapabilityList.describe("What it may do on this machine"),
  path: z.enum(["local", "lan", "direct", "relay"]).nullable(),
  rttMs: z.number().nullable(),
  lastSeenAt: Time.nullable(),
  addresses: z.array(z.string()),
  gpus: z.array(Gpu),
});

export const Guest = z.object({
  id: MachineIdText,
  name: z.string(),
  status: z.enum(["online", "offline"]),
  blocked: z.boolean(),
  allowedHere: CapabilityList,
  ...GuestBounds,
  grantedAt: Time,
  lapsesAt: Time.describe("If it stays idle"),
});

export type Machine = z.infer<typeof Machine>;
export type Guest = z.infer<typeof Guest>;
