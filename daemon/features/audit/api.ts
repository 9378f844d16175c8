import { z } from "zod";
import { Count } from "../../base/schemas.js";
import { operation } from "../../rpc/operation.js";
import { AuditEntry } from "../../state/audit-entry.js";

export { AuditEntry };

export const AuditFilter = z.strictObject({
  machine: z.string().max(256).optional(),
  client: z.string().max(256).optional().describe("cli, ssh, web, rest, mcp:NAME, or mcp for every MCP client"),
  since: z.iso.datetime({ offset: true }).optional(),
  until: z.iso.datetime({ offset: true }).optional(),
  limit: Count.max(10_000).optional().describe("The newest entries to return; 200 by default"),
});

export type AuditFilter = z.infer<typeof AuditFilter>;

export const search = operation({
  route: "GET /v1/audit",
  summary: "Who did what on this machine, oldest first",
  needs: "owner",
  input: AuditFilter,
  output: z.object({ entries: z.array(AuditEntry), omitted: z.int().describe("Older entries that also match") }),
});

export const follow = operation({
  route: "GET /v1/audit/follow",
  summary: "The audit trail as JSON lines, then each new entry as it is made",
  needs: "owner",
  input: AuditFilter,
});
