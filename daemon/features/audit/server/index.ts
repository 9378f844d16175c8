import { foldName } from "../../../../certs/roster.js";
import { onAbort } from "../../../base/async.js";
import { MeshError, orUndefined } from "../../../base/errors.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import { isIdPrefix } from "../../../fleet/directory/naming.js";
import type { Output, Parsed } from "../../../rpc/operation.js";
import type { Exchange, Router } from "../../../rpc/router.js";
import type { Audit } from "../../../state/audit.js";
import type { AuditEntry } from "../api.js";
import * as api from "../api.js";

/** A follower that is this far behind is cut off; the file still has everything. */
const MAX_BACKLOG_BYTES = 8 * 1024 * 1024;

type Query = Parsed<typeof api.search>;

interface Dependencies {
  audit: Pick<Audit, "entries" | "outgoingEntries" | "on" | "off">;
  directory: Pick<Directory, "resolve">;
}

export function serveAudit(router: Router, { audit, directory }: Dependencies): void {
  async function search(query: Query): Promise<Output<typeof api.search>> {
    const matches = matcher(directory, query);
    const { limit = 200 } = query;
    const entries: AuditEntry[] = [];
    let count = 0;
    for await (const entry of query.outgoing ? audit.outgoingEntries() : audit.entries()) {
      if (!matches(entry)) continue;
      count++;
      entries.push(entry);
      if (entries.length > limit) entries.shift();
    }
    return { entries, omitted: count - entries.length };
  }

  async function follow(query: Query, { signal }: { signal: AbortSignal }, exchange: Exchange): Promise<void> {
    const matches = matcher(directory, query);
    const event = query.outgoing ? "outgoing" : "entry";
    const line = (entry: AuditEntry): string => `${JSON.stringify(entry)}\n`;
    const meanwhile: string[] = [];
    let emit = (text: string): unknown => meanwhile.push(text);
    const onEntry = (entry: AuditEntry): void => {
      if (matches(entry)) emit(line(entry));
    };
    audit.on(event, onEntry);
    onAbort(signal, () => audit.off(event, onEntry));

    const past = (await search(query)).entries.map(line);
    const client = exchange.respond("application/x-ndjson");
    client.write([...past, ...meanwhile.filter((text) => !past.includes(text))].join(""));
    emit = (text) => (client.writableLength > MAX_BACKLOG_BYTES ? client.destroy() : client.write(text));
  }

  router.serve(api.search, search);
  router.serve(api.follow, follow);
  router.serve(api.searchRemote, search);
  router.serve(api.followRemote, follow);
}

function matcher(directory: Dependencies["directory"], query: Query): (entry: AuditEntry) => boolean {
  const { machine = "", client, since, until, outgoing, on } = query;
  if (on && !outgoing) throw new MeshError("invalid_argument", "on goes only with outgoing.");
  const from = since ? Date.parse(since) : -Infinity;
  const to = until ? Date.parse(until) : Infinity;
  const wanted = foldName(machine);
  // The trail outlives trust, so a machine that is no longer known is matched by what was recorded.
  const wantedId = machine && orUndefined(() => directory.resolve(machine).id);
  const isWanted = (id = "", name = ""): boolean =>
    wanted === "" || foldName(name) === wanted || (wantedId ? id === wantedId : isIdPrefix(wanted, id));
  return (entry) =>
    (outgoing ? isWanted(entry.onId, entry.on) : isWanted(entry.machineId, entry.machine)) &&
    (!on || on.includes(entry.onId ?? "")) &&
    (!client || [entry.client, entry.client?.split(":")[0]].includes(client)) &&
    Date.parse(entry.time) >= from &&
    Date.parse(entry.time) <= to;
}
