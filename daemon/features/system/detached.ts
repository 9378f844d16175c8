import type { MachineId } from "../../../certs/identity.js";
import type { Detached } from "../../net/resume/presence.js";
import { MAX_LISTED_STREAMS, type DetachedStream } from "./api.js";

export function describeDetached(streams: Detached[], names: { nameOf(id: MachineId): string }): DetachedStream[] {
  return streams.slice(0, MAX_LISTED_STREAMS).map(({ peer, direction, action = null, since, heldBytes }) => ({
    machineId: peer,
    machine: names.nameOf(peer),
    direction,
    action,
    since: new Date(since).toISOString(),
    heldBytes,
  }));
}
