/** Doing one thing on several machines. The daemon finds the machines, and each then gets an ordinary request. */
import { MeshError } from "../base/errors.js";
import type { DaemonClient, OutputAt } from "./client.js";

export { isSelector } from "../base/selector.js";

/** Each machine at work holds a socket and a stream here, so a large fleet takes turns. */
export const MACHINES_AT_ONCE = 32;

export type Selected = OutputAt<"GET /v1/selection">["machines"][number];
export type MachineFailure = { machine: string; error: MeshError };
export type MachineResult<Reply> = ({ machine: string; error?: undefined } & Reply) | MachineFailure;

/** The machines that MACHINES stands for. It throws for a name or tag that fits none, so a slip runs nothing. */
export async function selectMachines(client: DaemonClient, machines: string): Promise<Selected[]> {
  try {
    return (await client.call("GET /v1/selection", { machines })).machines;
  } catch (error) {
    if (!MeshError.from(error).is("not_found")) throw error;
    throw new MeshError("version_mismatch", "The daemon on this machine is older than this command.", {
      suggestion: "Run: mesh restart",
    });
  }
}

/** One result for each machine, in their order. A failure on one does not stop the others. */
export async function onEach<Reply extends object>(
  machines: Selected[],
  work: (machine: Selected) => Promise<Reply>,
  atOnce = MACHINES_AT_ONCE,
): Promise<MachineResult<Reply>[]> {
  const results: MachineResult<Reply>[] = [];
  const waiting = machines.entries();
  async function takeTurns(): Promise<void> {
    for (const [index, selected] of waiting) {
      const machine = selected.name;
      try {
        // The name comes first for the reader, and last so that no field of a peer's reply replaces it.
        results[index] = Object.assign({ machine }, await work(selected), { machine });
      } catch (error) {
        results[index] = { machine, error: MeshError.from(error) };
      }
    }
  }
  await Promise.all(machines.slice(0, atOnce).map(takeTurns));
  return results;
}
