import { z } from "zod";
import { Time } from "../base/schemas.js";

export const AuditEntry = z.object({
  time: Time,
  machineId: z.string().describe("Who acted"),
  machine: z.string(),
  client: z.string().optional().describe("cli, ssh, web, rest or mcp:NAME, as the calling machine reports it"),
  on: z.string().optional().describe("In an outgoing entry, the machine that was asked"),
  onId: z.string().optional(),
  action: z.string(),
  outcome: z.string().describe("started, ok, refused, failed, cancelled, or how a command ended"),
  request: z.string().optional().describe("Joins the start of a request to its end"),
  detail: z.record(z.string(), z.unknown()),
});
export type AuditEntry = z.infer<typeof AuditEntry>;
