import { z } from "zod";
import { MachineParams, Time, type MachineRouteSpec, type RouteSpec } from "../../base/schemas.js";
import { Gpu, Machine } from "../machines/api.js";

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

export const MachineStatus = Machine.extend(System.partial().shape).extend({
  lastKnown: z.boolean().describe("The machine could not be asked, so these are the values at measuredAt"),
  measuredAt: Time.nullable(),
});

export type System = z.infer<typeof System>;
export type MachineStatus = z.infer<typeof MachineStatus>;

export const systemRoutes = {
  "GET /v1/system": {
    summary: "The machine's system, load and cards, now",
    needs: "driver",
    action: "status",
    reply: System,
  },
} as const satisfies Record<string, MachineRouteSpec>;

export const systemLocalRoutes = {
  "GET /v1/machines/:machine/status": {
    summary: "A machine with its system: as it is now, or as last known",
    params: MachineParams,
    reply: MachineStatus,
  },
} as const satisfies Record<string, RouteSpec>;
