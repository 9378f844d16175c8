import { z } from "zod";
import { QueryCount, Time, type RouteSpec } from "../../base/schemas.js";

export const AuditEntry = z.object({
  time: Time,
  machineId: z.string().describe("Who acted"),
  machine: z.string(),
  action: z.string(),
  outcome: z.string().describe("started, ok, refused, failed, cancelled, or how a command ended"),
  request: z.string().optional().describe("Joins the start of a request to its end"),
  detail: z.record(z.string(), z.unknown()),
});
export type AuditEntry = z.infer<typeof AuditEntry>;

const Filter = z.strictObject({
  machine: z.string().max(256).optional(),
  since: z.iso.datetime({ offset: true }).optional(),
  until: z.iso.datetime({ offset: true }).optional(),
  limit: QueryCount.pipe(z.int().max(10_000)).optional().describe("The newest entries to return; 200 by default"),
});

export const auditRoutes = {
  "GET /v1/audit": {
    summary: "Who did what on this machine, oldest first",
    query: Filter,
    reply: z.object({ entries: z.array(AuditEntry), omitted: z.int().describe("Older entries that also match") }),
  },
  "GET /v1/audit/follow": { summary: "The same as JSON lines, then each new entry as it is made", query: Filter },
} as const satisfies Record<string, RouteSpec>;
