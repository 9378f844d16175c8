import { z } from "zod";
import { MachineIdText, Ok } from "../../base/schemas.js";
import { operation } from "../../rpc/operation.js";

export const DaemonStatus = z.object({
  id: MachineIdText,
  name: z.string(),
  role: z.enum(["member", "worker", "removed"]),
  version: z.string(),
  pid: z.int(),
  home: z.string(),
  program: z.string().optional().describe("The folder that this copy of mesh is in"),
  port: z.int(),
  fleetSize: z.int(),
  openStreams: z.int().describe("Requests in progress, to and from other machines"),
  usesPublicRelays: z.boolean(),
  warnings: z.array(z.string()),
});

export type DaemonStatus = z.infer<typeof DaemonStatus>;

export const health = operation({
  route: "GET /v1/health",
  summary: "Whether the daemon is up; needs no token",
  needs: "owner",
  output: Ok,
});

export const openApi = operation({
  route: "GET /v1/openapi.json",
  summary: "The OpenAPI description of every route",
  needs: "owner",
});

export const status = operation({
  route: "GET /v1/daemon",
  summary: "This machine's identity, role and warnings",
  needs: "owner",
  output: DaemonStatus,
});

export const stop = operation({
  route: "POST /v1/daemon/stop",
  summary: "Stop the daemon",
  needs: "owner",
  output: Ok,
});

export const instance = operation({
  route: "GET /v1/instance",
  summary: "Which run of the daemon this is, and where it keeps its state",
  needs: "exec",
  audit: "daemon.instance",
  isRoutine: true,
  feature: "restart",
  output: z.object({
    instanceId: z.string().max(64).describe("New at each start"),
    version: z.string().max(256),
    home: z.string().max(4096).describe("The state folder"),
    node: z.string().max(4096).describe("The Node that it starts other processes with"),
  }),
});

export const restart = operation({
  route: "POST /v1/restart",
  summary: "Restart the daemon with the settings that it has; answers before it stops",
  needs: "exec",
  audit: "daemon.restart",
  feature: "restart",
  input: { instanceId: z.string().max(64).describe("The run to end, so that a repeated request restarts only once") },
  output: z.object({ restarting: z.boolean().describe("False if that run has already ended") }),
});
