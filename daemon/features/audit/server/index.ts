import type { FastifyInstance } from "fastify";
import { foldName } from "../../../../certs/roster.js";
import { onAbort } from "../../../base/async.js";
import { isIdPrefix } from "../../../fleet/directory/naming.js";
import type { Fleet } from "../../../fleet/fleet.js";
import type { Parsed, Reply } from "../../../operations.js";
import { callerGone, route } from "../../../rpc/http-server.js";
import type { AuditEntry } from "../api.js";

type Filter = Parsed<"GET /v1/audit">["query"];

/** A follower that is this far behind is cut off; the file still has everything. */
const MAX_BACKLOG_BYTES = 8 * 1024 * 1024;

export function mountAudit(app: FastifyInstance, fleet: Fleet): void {
  const { audit } = fleet;

  async function search(filter: Filter, matches: (entry: AuditEntry) => boolean): Promise<Reply<"GET /v1/audit">> {
    const { limit = 200 } = filter;
    const entries: AuditEntry[] = [];
    let count = 0;
    for await (const entry of audit.entries()) {
      if (!matches(entry)) continue;
      count++;
      if (entries.push(entry) > limit) entries.shift();
    }
    return { entries, omitted: count - entries.length };
  }

  route(app, "GET /v1/audit", ({ query }) => search(query, matcher(fleet, query)));

  route(app, "GET /v1/audit/follow", async ({ query, reply }) => {
    const matches = matcher(fleet, query);
    const line = (entry: AuditEntry): string => `${JSON.stringify(entry)}\n`;
    const meanwhile: string[] = [];
    let emit = (text: string): unknown => meanwhile.push(text);
    const onEntry = (entry: AuditEntry): unknown => matches(entry) && emit(line(entry));
    audit.on("entry", onEntry);
    onAbort(callerGone(reply), () => audit.off("entry", onEntry));

    const past = (await search(query, matches)).entries.map(line);
    const client = reply.hijack().raw.writeHead(200, { "content-type": "application/x-ndjson" });
    client.flushHeaders();
    client.write([...past, ...meanwhile.filter((text) => !past.includes(text))].join(""));
    emit = (text) => (client.writableLength > MAX_BACKLOG_BYTES ? client.destroy() : client.write(text));
  });
}

function matcher(fleet: Fleet, { machine, since, until }: Filter): (entry: AuditEntry) => boolean {
  const [from, to] = [since ? Date.parse(since) : -Infinity, until ? Date.parse(until) : Infinity];
  const wanted = foldName(machine ?? "");
  let isWanted = (entry: AuditEntry): boolean =>
    foldName(entry.machine) === wanted || wanted === "" || isIdPrefix(wanted, entry.machineId);
  try {
    const id = machine && fleet.directory.resolve(machine).id;
    if (id) isWanted = (entry) => entry.machineId === id || foldName(entry.machine) === wanted;
  } catch {
    // The trail outlives trust, so a machine that is no longer known is matched by what was recorded.
  }
  return (entry) => isWanted(entry) && Date.parse(entry.time) >= from && Date.parse(entry.time) <= to;
}
