import { z } from "zod";
import { Count, MachineIdText } from "../../base/schemas.js";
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

const OwnFilter = AuditFilter.extend({
  outgoing: z.boolean().optional().describe("What was asked from here of other machines; machine is then the target"),
  on: z.array(MachineIdText).optional().describe("With outgoing, only these targets"),
});
const Entries = z.object({ entries: z.array(AuditEntry), omitted: z.int().describe("Older entries that also match") });

export const search = operation({
  route: "GET /v1/audit",
  summary: "Who did what on this machine, oldest first",
  needs: "owner",
  input: OwnFilter,
  output: Entries,
});

export const follow = operation({
  route: "GET /v1/audit/follow",
  summary: "The audit trail as JSON lines, then each new entry as it is made",
  needs: "owner",
  input: OwnFilter,
});

export const searchRemote = operation({
  route: "GET /v1/audit/entries",
  summary: "Who did what on a machine, oldest first",
  needs: "member",
  audit: "audit.read",
  isPolled: true,
  feature: "audit",
  input: AuditFilter,
  output: Entries,
});

export const followRemote = operation({
  route: "GET /v1/audit/entries/follow",
  summary: "A machine's audit trail as JSON lines, then each new entry as it is made",
  needs: "member",
  audit: "audit.read",
  feature: "audit",
  input: AuditFilter,
});
