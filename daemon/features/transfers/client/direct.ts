import { randomBytes } from "node:crypto";
import { MeshError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import type { Network } from "../../../net/link.js";
import type { Named } from "../../../rpc/caller.js";
import type { MachineClient } from "../../../rpc/machine-client.js";
import { connectEnds, DIRECT_FEATURE, type Side } from "../api.js";

export type Ends = Record<Side, Named>;

export interface EndsDependencies {
  machines: MachineClient;
  directory: Pick<Directory, "describe" | "releaseOf">;
  network: Pick<Network, "laneState" | "relays">;
}

/** Asks each end in turn to open a stream to the other. Returns its ticket, or undefined if neither will. */
export async function connectDirectly(
  ends: Ends,
  { machines, directory }: EndsDependencies,
): Promise<string | undefined> {
  const isAble = (end: Named): boolean => {
    const { isLocal, reachable } = directory.describe(end);
    return !isLocal && reachable && directory.releaseOf(end).features.includes(DIRECT_FEATURE);
  };
  if (!isAble(ends.source) || !isAble(ends.dest)) return undefined;

  for (const side of ["source", "dest"] as const) {
    const { id, name } = ends[side];
    const request = {
      ticket: randomBytes(16).toString("hex"),
      side,
      peer: ends[side === "source" ? "dest" : "source"].id,
    };
    try {
      // It names no client, so the outgoing trail has only the transfer itself.
      const { isConnected } = await machines.call({ id, name }, connectEnds, request, TIMEOUTS.transferConnect);
      if (isConnected) return request.ticket;
    } catch (error) {
      // The transfer would only wait as long again to find that out. It meets any other failure for itself.
      if (MeshError.from(error).is("machine_offline")) throw error;
    }
  }
  return undefined;
}
