import { MeshError } from "../../../base/errors.js";
import { KeyedMutex } from "../../../base/keyed-mutex.js";
import type { Caller, Named } from "../../../rpc/caller.js";
import type { OpenTerminal, Terminal } from "../api.js";
import type { Terminals } from "./terminals.js";

/** Opens terminals so that no two running ones have the same name, even if both are asked for at once. */
export function openerOf(
  terminals: Terminals,
  self: Named,
): (request: OpenTerminal, caller: Caller) => Promise<Terminal> {
  const mutex = new KeyedMutex();
  return (request, caller) => {
    const { name } = request;
    if (name === undefined) return terminals.open(request, caller, self.id);
    return mutex.run(name, () => {
      const holder = terminals.list(caller).find((other) => other.name === name && other.status === "running");
      if (!holder) return terminals.open(request, caller, self.id);
      throw new MeshError("name_taken", `A terminal called ${name} is already running on ${self.name}.`, {
        suggestion: `Choose another name, or attach to it: mesh terminal attach ${holder.id}`,
        details: { terminal: holder.id },
      });
    });
  };
}
