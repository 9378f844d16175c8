import { z } from "zod";
import { CapabilityList, MachineIdText, Time, type RouteSpec } from "../../base/schemas.js";

export const CODE_TTL_SEC = 8 * 60;
export const GRANT_IDLE_SEC = 3600;
export const GRANT_MAX_SEC = 86_400;

const Role = z.enum(["member", "worker"]);
const ttlSec = z
  .number()
  .positive()
  .max(7 * 86_400)
  .optional()
  .describe("How long the code can be redeemed; 8 minutes by default");
const Issued = z.object({ code: z.string(), id: z.string(), expiresAt: Time });
const Pasted = z.strictObject({ code: z.string().max(4096) });

export const CodeSummary = z.object({
  id: z.string(),
  kind: z.enum(["invite", "connection"]),
  status: z.enum(["unused", "used", "expired", "cancelled"]),
  createdAt: Time,
  expiresAt: Time,
  usedBy: z.object({ id: MachineIdText, name: z.string() }).nullable(),
});
export type CodeSummary = z.infer<typeof CodeSummary>;

export const pairingRoutes = {
  "POST /v1/invites": {
    summary: "Issue an invite, which makes a lasting member or worker",
    body: z.strictObject({ role: Role.optional(), ttlSec }),
    reply: Issued.extend({ role: Role }),
  },
  "POST /v1/join": {
    summary: "Join a fleet with an invite",
    body: Pasted,
    reply: z.object({
      ok: z.literal(true),
      machineId: MachineIdText.describe("This machine"),
      name: z.string(),
      wantedName: z.string().nullable(),
      role: Role,
      invitedBy: z.string(),
      controlledBy: z.array(z.string()).describe("The machines that can now drive this one"),
      guests: z.array(z.string()).describe("Guests of this machine, whose shell could now reach the fleet"),
      warnings: z.array(z.string()),
    }),
  },
  "POST /v1/codes": {
    summary: "Issue a connection code, which lets its redeemer drive this machine for a while",
    body: z.strictObject({
      allow: CapabilityList.optional(),
      ttlSec,
      idleSec: z.number().positive().max(GRANT_IDLE_SEC).optional(),
      maxSec: z.number().positive().max(GRANT_MAX_SEC).optional(),
    }),
    reply: Issued.extend({
      capabilities: CapabilityList,
      idleSec: z.number(),
      maxSec: z.number(),
      exposes: z.array(z.string()).describe("Machines that a shell on this one could drive"),
    }),
  },
  "GET /v1/codes": {
    summary: "Invites and connection codes issued here",
    reply: z.object({ codes: z.array(CodeSummary) }),
  },
  "POST /v1/codes/cancel": {
    summary: "Cancel one unused code, given by its id or its text, or all of them",
    body: z.strictObject({ code: z.string().max(4096).optional() }),
    reply: z.object({ cancelled: z.array(CodeSummary) }),
  },
  "POST /v1/trust": {
    summary: "Redeem a connection code",
    body: Pasted,
    reply: z.object({
      ok: z.literal(true),
      machineId: MachineIdText,
      name: z.string(),
      capabilities: CapabilityList,
      warnings: z.array(z.string()),
    }),
  },
} as const satisfies Record<string, RouteSpec>;
