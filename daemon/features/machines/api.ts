import { z } from "zod";
import { CapabilityList, MachineIdText, MachineParams, Ok, QueryFlag, Time, type RouteSpec } from "../../base/schemas.js";

export const Gpu = z.object({
  index: z.int(),
  model: z.string().max(200),
  memoryTotalMiB: z.number().nullable(),
});

export const Machine = z.object({
  id: MachineIdText,
  name: z.string(),
  wantedName: z.string().nullable().describe("The name it asked for, when another machine holds that name"),
  hostname: z.string().nullable(),
  platform: z.string().nullable(),
  arch: z.string().nullable(),
  version: z.string().nullable(),
  role: z.enum(["member", "worker", "temporary"]),
  status: z.enum(["online", "offline"]),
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
  grantedAt: Time,
  lapsesAt: Time.describe("If it stays idle"),
});

export const DaemonStatus = z.object({
  id: MachineIdText,
  name: z.string(),
  role: z.enum(["member", "worker", "removed"]),
  version: z.string(),
  pid: z.int(),
  home: z.string(),
  port: z.int(),
  fleetSize: z.int(),
  openStreams: z.int().describe("Requests in progress, to and from other machines"),
  usesPublicRelays: z.boolean(),
  warnings: z.array(z.string()),
});

const Named = z.object({ id: MachineIdText, name: z.string() });
const LeftJob = z.object({ machine: z.string(), jobId: z.string(), name: z.string().nullable() });

export type Machine = z.infer<typeof Machine>;
export type Guest = z.infer<typeof Guest>;
export type Gpu = z.infer<typeof Gpu>;
export type DaemonStatus = z.infer<typeof DaemonStatus>;
export type LeftJob = z.infer<typeof LeftJob>;

export const machineListRoutes = {
  "GET /v1/health": { summary: "Whether the daemon is up; needs no token", reply: Ok },
  "GET /v1/openapi.json": { summary: "This description" },
  "GET /v1/daemon": { summary: "This machine's identity, role and warnings", reply: DaemonStatus },
  "POST /v1/daemon/stop": { summary: "Stop the daemon", reply: Ok },
  "GET /v1/machines": {
    summary: "The machines known here, and the guests that may drive this one",
    reply: z.object({ machines: z.array(Machine), guests: z.array(Guest), warnings: z.array(z.string()) }),
  },
  "GET /v1/machines/:machine": { summary: "One machine", params: MachineParams, reply: Machine },
  "PATCH /v1/machines/:machine": {
    summary: "Rename a machine",
    params: MachineParams,
    body: z.strictObject({ name: z.string().max(256) }),
    reply: Named,
  },
  "DELETE /v1/machines/:machine": {
    summary: "Remove a machine from the fleet for good, or end temporary trust",
    params: MachineParams,
    query: z.strictObject({
      withAdmitted: QueryFlag.optional(),
      dryRun: QueryFlag.optional().describe("Only say who would go"),
    }),
    reply: z.object({
      dryRun: z
        .boolean()
        .describe("Nothing was changed. Then notYetTold has those offline, and jobsLeftRunning only this machine's"),
      removed: z.array(Named),
      temporary: z.boolean(),
      admitted: z.array(Named).describe("Machines that the removed ones admitted, and that stay"),
      notYetTold: z.array(Named),
      jobsLeftRunning: z.array(LeftJob),
    }),
  },
  "PATCH /v1/access/:machine": {
    summary: "Set what a peer may do on this machine",
    params: MachineParams,
    body: z.strictObject({ capabilities: CapabilityList.optional(), blocked: z.boolean().optional() }),
    reply: Named.extend({
      capabilities: CapabilityList,
      blocked: z.boolean(),
      jobsLeftRunning: z.array(LeftJob),
      warnings: z.array(z.string()),
    }),
  },
  "POST /v1/leave": {
    summary: "Leave the fleet and start afresh with a new key",
    body: z.strictObject({
      copy: z.boolean().optional().describe("This state folder is a copy: leave the original in the fleet"),
    }),
    reply: Named.extend({ formerName: z.string(), told: z.array(Named), notYetTold: z.array(Named) }),
  },
} as const satisfies Record<string, RouteSpec>;
