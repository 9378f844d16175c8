/** The one place that decides what a key may do on this machine. */
import type { MachineId } from "../../../certs/identity.js";
import { CAPABILITIES, DEFAULT_CAPABILITIES, type Capability } from "../../base/capabilities.js";
import { MeshError } from "../../base/errors.js";
import type { Need } from "../../base/schemas.js";
import type { Trust } from "./trust.js";

export interface Access {
  capabilities: readonly Capability[];
  blocked: boolean;
}

/** Undefined for a key that may not drive this machine at all. */
export function accessOf(trust: Trust, id: MachineId): Access | undefined {
  const isSelf = id === trust.id;
  if (!isSelf && trust.fellow(id)?.role !== "member") return trust.guest(id);
  const { capabilities = DEFAULT_CAPABILITIES, blocked = false } = trust.state.access[id] ?? {};
  return { capabilities, blocked };
}

/** Why `id` may not use a route that has this need; undefined when it may. */
export function refusalOf(trust: Trust, id: MachineId, need: Need): MeshError | undefined {
  if (need === "anyone") return undefined;
  if (need === "fleet") return trust.fellow(id) ? undefined : unknownKey(trust, id);

  const access = accessOf(trust, id);
  const [here, caller] = [trust.name, id === trust.id ? "local" : trust.nameOf(id)];
  if (!access && trust.fellow(id)) {
    return new MeshError("not_permitted", `${caller} is a worker: it is driven, and cannot drive ${here}.`);
  }
  if (!access) return unknownKey(trust, id);
  if (access.blocked) {
    return new MeshError("blocked", `${here} has blocked ${caller}.`, {
      suggestion: `Its owner can lift that by running there: mesh unblock ${caller}`,
    });
  }
  if (need === "driver" || access.capabilities.includes(need)) return undefined;
  const widened = CAPABILITIES.filter((name) => name === need || access.capabilities.includes(name));
  return new MeshError("capability_denied", `${here} does not grant ${caller} the ${need} capability.`, {
    suggestion: `Its owner can grant it by running there: mesh allow ${caller} ${widened.join(",")}`,
  });
}

/** Names nothing here, since the key may be anyone's. */
export function unknownKey(trust: Trust, id: MachineId): MeshError {
  if (trust.roster.removedBy(id)) return new MeshError("removed", "This machine was removed from the fleet.");
  const ended = trust.state.guests.find((guest) => guest.id === id)?.ended;
  if (ended) return trustEnded(ended, "that machine");
  return new MeshError("not_trusted", "The other machine does not trust this one.");
}

export function trustEnded(how: "lapsed" | "removed", machine: string): MeshError {
  const what = how === "lapsed" ? "has lapsed" : "was ended";
  return new MeshError("trust_lapsed", `The temporary trust with ${machine} ${what}; it takes a fresh code to go on.`);
}
