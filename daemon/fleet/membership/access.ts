/** What each key has been granted on this machine. */
import type { MachineId } from "../../../certs/identity.js";
import { DEFAULT_CAPABILITIES, type Capability } from "../../base/capabilities.js";
import { MeshError } from "../../base/errors.js";
import { boundsOf, capabilitiesOf, type Bounds } from "./confinement.js";
import type { Trust } from "./trust.js";

export interface Access {
  capabilities: readonly Capability[];
  blocked: boolean;
  /** Only for a confined guest. */
  bounds?: Bounds;
}

/** Undefined for a key that may not drive this machine at all. */
export function accessOf(trust: Trust, id: MachineId): Access | undefined {
  const isSelf = id === trust.id;
  if (!isSelf && trust.fleetPeer(id)?.role !== "member") {
    const guest = trust.guest(id);
    return (
      guest && {
        capabilities: capabilitiesOf(guest),
        blocked: guest.blocked,
        bounds: guest.confinement && boundsOf(guest),
      }
    );
  }
  const { capabilities = DEFAULT_CAPABILITIES, blocked = false } = trust.state.access[id] ?? {};
  return { capabilities, blocked };
}

/** The error names no machine, since the key may be a stranger's. */
export function unknownKey(trust: Trust, id: MachineId): MeshError {
  if (trust.roster.removedBy(id)) return new MeshError("removed", "This machine was removed from the fleet.");
  const ended = trust.state.guests.find((guest) => guest.id === id)?.ended;
  if (ended) return trustEnded(ended, "that machine");
  return new MeshError("not_trusted", "The other machine does not trust this one.");
}

export function trustEnded(how: "lapsed" | "removed", machine: string): MeshError {
  const what = how === "lapsed" ? "has lapsed" : "was ended";
  return new MeshError("trust_lapsed", `The temporary trust with ${machine} ${what}; it takes a fresh code to go on.`, {
    details: { ended: how },
  });
}
