import { foldName } from "../../../../certs/roster.js";
import { onAbort } from "../../../base/async.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import { isIdPrefix } from "../../../fleet/directory/naming.js";
import type { Output } from "../../../rpc/operation.js";
import type { Router } from "../../../rpc/router.js";
import type { Audit } from "../../../state/audit.js";
import type { AuditEntry, AuditFilter } from "../api.js";
import * as api from "../api.js";

/** A follower that is this far behind is cut off; the file still has everything. */
const MAX_BACKLOG_BYTES = 8 * 1024 * 1024;

interface Dependencies {
  audit: Pick<Audit, "entries" | "on" | "off">;
  directory: Pick<Directory, "resolve">;
}

export function serveAudit(router: Router, { audit, directory }: Dependencies): void {
  async function search(filter: AuditFilter): Promise<Output<typeof api.search>> {
    const matches = matcher(directory, filter);
    const { limit = 200 } = filter;
    const entries: AuditEntry[] = [];
    let count = 0;
    for await (const entry of audit.entries()) {
      if (!matches(entry)) continue;
      count++;
      entries.push(entry);
      if (entries.length > limit) entries.shift();
    }
    return { entries, omitted: count - entries.length };
  }

  router.serve(api.search, search);

  router.serve(api.follow, async (query, caller, exchange) => {
    const matches = matcher(directory, query);
    const line = (entry: AuditEntry): string => `${JSON.stringify(entry)}\n`;
    const meanwhile: string[] = [];
    let emit = (text: string): unknown => meanwhile.push(text);
    const onEntry = (entry: AuditEntry): void => {
      if (matches(entry)) emit(line(entry));
    };
    audit.on("entry", onEntry);
    onAbort(caller.signal, () => audit.off("entry", onEntry));

    const past = (await search(query)).entries.map(line);
    const client = exchange.respond("application/x-ndjson");
    client.write([...past, ...meanwhile.filter((text) => !past.includes(text))].join(""));
    emit = (text) => (client.writableLength > MAX_BACKLOG_BYTES ? client.destroy() : client.write(text));
  });
}

function matcher(
  directory: Dependencies["directory"],
  { machine, client, since, until }: AuditFilter,
): (entry: AuditEntry) => boolean {
  const from = since ? Date.parse(since) : -Infinity;
  const to = until ? Date.parse(until) : Infinity;
  const wanted = foldName(machine ?? "");
  let isWanted = (entry: AuditEntry): boolean =>
    foldName(entry.machine) === wanted || wanted === "" || isIdPrefix(wanted, entry.machineId);
  try {
    const id = machine && directory.resolve(machine).id;
    if (id) isWanted = (entry) => entry.machineId === id || foldName(entry.machine) === wanted;
  } catch {
    // The trail outlives trust, so a machine that is no longer known is matched by what was recorded.
  }
  const isFromClient = (entry: AuditEntry): boolean =>
    !client || [entry.client, entry.client?.split(":")[0]].includes(client);
  return (entry) =>
    isWanted(entry) && isFromClient(entry) && Date.parse(entry.time) >= from && Date.parse(entry.time) <= to;
}
