/** The one function that decides whether a request is allowed. */
import type { MachineId } from "../../certs/identity.js";
import { CAPABILITIES, type Capability } from "../base/capabilities.js";
import { splitDestination } from "../base/destination.js";
import { MeshError, orUndefined } from "../base/errors.js";
import { LOCAL_OWNER, type AccessRequest, type OwnerAccess } from "../rpc/caller.js";
import type { Directory } from "./directory/directory.js";
import { accessOf, unknownKey } from "./membership/access.js";
import { conflictOf, describeBounds, isWithinBounds } from "./membership/confinement.js";
import type { Trust } from "./membership/trust.js";

interface Policy {
  trust: Trust;
  directory: Directory;
}

/** Returns the reason to refuse, or undefined to allow. */
export function authorize({ trust, directory }: Policy, request: AccessRequest): MeshError | undefined {
  const { caller, client, operation, input } = request;
  switch (operation.needs) {
    case "anyone":
      return undefined;
    case "fleet":
      return trust.fleetPeer(caller) ? undefined : unknownKey(trust, caller);
    case "owner":
      if (!client) return new MeshError("not_permitted", "Only a client on that machine may do this.");
      return client.machines && checkScope(directory, client.machines, operation.machines?.(input ?? {}));
    default: {
      const extra = (input && operation.alsoNeeds?.(input)) ?? [];
      const check = (...needed: Capability[]) =>
        checkCapabilities(trust, caller, [...needed, ...extra]) ?? checkBounds(trust, request);
      if (operation.needs === "driver") return check();
      if (operation.needs === "member") return check() ?? checkMember(trust, caller);
      if (operation.needs === "files") return check("files.write") && check("files.read");
      return check(operation.needs);
    }
  }
}

/** The same decision for work that outlasts its request. */
export function ownerAccess(policy: Policy): OwnerAccess {
  const { trust } = policy;
  return {
    mayCall: (owner, operation) => !authorize(policy, { caller: owner === LOCAL_OWNER ? trust.id : owner, operation }),
    watch(listener) {
      trust.on("changed", listener);
      listener();
    },
  };
}

function checkCapabilities(trust: Trust, id: MachineId, needed: Capability[]): MeshError | undefined {
  const access = accessOf(trust, id);
  const here = trust.name;
  const caller = id === trust.id ? "local" : trust.nameOf(id);
  if (!access && trust.fleetPeer(id)) {
    return new MeshError("not_permitted", `${caller} is a worker: it is driven, and cannot drive ${here}.`);
  }
  if (!access) return unknownKey(trust, id);
  if (access.blocked) {
    return new MeshError("blocked", `${here} has blocked ${caller}.`, {
      suggestion: `Its owner can lift that by running there: mesh unblock ${caller}`,
    });
  }
  const capability = needed.find((name) => !access.capabilities.includes(name));
  if (!capability) return undefined;
  if (access.bounds && conflictOf(capability, access.bounds)) {
    const only = `${describeBounds(access.bounds)}${access.bounds.readOnly ? " (read-only)" : ""}`;
    return new MeshError(
      "capability_denied",
      `${here} gives ${caller} only ${only}, and not the ${capability} capability.`,
      {
        suggestion: "For more, ask its owner for another code.",
        details: { capability },
      },
    );
  }
  const widened = CAPABILITIES.filter((name) => name === capability || access.capabilities.includes(name));
  return new MeshError("capability_denied", `${here} does not grant ${caller} the ${capability} capability.`, {
    suggestion: `Its owner can grant it by running there: mesh allow ${caller} ${widened.join(",")}`,
    details: { capability },
  });
}

function checkBounds(trust: Trust, { caller, operation, input }: AccessRequest): MeshError | undefined {
  const bounds = accessOf(trust, caller)?.bounds;
  if (!bounds || isWithinBounds(bounds, operation, input)) return undefined;
  return new MeshError("not_permitted", `${trust.name} gives ${trust.nameOf(caller)} only ${describeBounds(bounds)}.`, {
    suggestion: "For more, ask its owner for another code.",
  });
}

function checkMember(trust: Trust, id: MachineId): MeshError | undefined {
  if (id === trust.id || trust.groupOf(id) === "members") return undefined;
  return new MeshError("not_permitted", `${trust.name} shows this only to members of its fleet, and not to a guest.`, {
    suggestion: "To see what was done from here, run: mesh audit --outgoing",
  });
}

/** An operation that does not say which machines it acts on is refused, so a new one is never open by accident. */
function checkScope(
  directory: Directory,
  scope: readonly string[],
  machines: string[] | undefined,
): MeshError | undefined {
  const idOf = (typed: string): MachineId | undefined =>
    orUndefined(() => directory.resolve(splitDestination(typed).machine).id);
  const allowed = scope.map(idOf).filter((id) => id !== undefined);
  const outside = machines?.find((typed) => !allowed.includes(idOf(typed) ?? ""));
  if (machines && outside === undefined) return undefined;

  const what = outside === undefined ? "do that" : `use ${outside}`;
  return new MeshError("not_permitted", `This bridge is confined to ${scope.join(", ")}, and may not ${what}.`, {
    suggestion: "Tell the user. Only they can change the bridge's --machines.",
  });
}
