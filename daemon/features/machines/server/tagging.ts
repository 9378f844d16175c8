import { MeshError } from "../../../base/errors.js";
import { parseTags, signTags } from "../../../fleet/membership/tags.js";
import type { Trust } from "../../../fleet/membership/trust.js";
import type { RosterSync } from "../../../fleet/presence/roster-sync.js";
import type { Named } from "../../../rpc/caller.js";
import type { Output, Parsed } from "../../../rpc/operation.js";
import type * as api from "../api.js";

export async function changeTags(
  { id, name }: Named,
  { add, remove }: Omit<Parsed<typeof api.setTags>, "machine">,
  { trust, sync }: { trust: Trust; sync: Pick<RosterSync, "publish"> },
): Promise<Output<typeof api.setTags>> {
  trust.requireMember("change tags");
  if (!trust.roster.machines.has(id)) {
    throw new MeshError("invalid_argument", `${name} is not in the fleet, and only the fleet's machines have tags.`, {
      suggestion: "Give its name instead, as in: mesh exec a,b COMMAND",
    });
  }
  const records = signTags(trust, id, parseTags(add), parseTags(remove));
  if (records.length > 0) await sync.publish(records);
  return { id, name, tags: trust.roster.machines.get(id)?.tags ?? [] };
}
