import { foldName } from "../../../../certs/roster.js";
import { MeshError } from "../../../base/errors.js";
import { selectorParts } from "../../../base/selector.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import type { LocalCaller } from "../../../rpc/caller.js";
import type { Destination, MachineClient } from "../../../rpc/machine-client.js";
import type { Output } from "../../../rpc/operation.js";
import type * as api from "../api.js";

interface Dependencies {
  directory: Pick<Directory, "machines">;
  machines: Pick<MachineClient, "resolve">;
}

/** The machines that MACHINES stands for, each once. A group holds only machines of the fleet that the caller may use. */
export function select(typed: string, caller: LocalCaller, deps: Dependencies): Output<typeof api.select> {
  const fleet = deps.directory.machines().filter(({ id, temporary }) => !temporary && caller.mayUse(id));

  function group(part: string): Destination[] {
    const tag = foldName(part.slice(1));
    const found = fleet.filter(({ tags }) => tag === "all" || tags.includes(tag));
    if (found.length > 0) return found;
    const inUse = [...new Set(fleet.flatMap(({ tags }) => tags))].sort().map((other) => `@${other}`);
    const named = fleet.find(({ name }) => foldName(name) === tag);
    throw new MeshError("machine_unknown", `No machine has the tag ${part}.`, {
      suggestion: named
        ? `For the machine ${named.name}, leave out the @.`
        : `Choose from ${["@all", ...inUse].join(", ")}, or tag one with: mesh tag MACHINE ${tag || "TAG"}`,
    });
  }

  const found = selectorParts(typed).flatMap((part) =>
    part.startsWith("@") ? group(part) : deps.machines.resolve(part, caller),
  );
  if (found.length === 0) throw new MeshError("invalid_argument", "Give a machine, a,b for several, @TAG or @all.");
  const byId = new Map(found.map((machine) => [machine.id, machine]));
  for (const machine of found) if (machine.user !== undefined) byId.set(machine.id, machine);
  return {
    machines: [...byId.values()].map(({ id, name, user }) => ({
      id,
      name,
      destination: user === undefined ? id : `${user}@${id}`,
    })),
  };
}
