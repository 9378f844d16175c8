/** Says why a large transfer is slow when it has no lane, and what mends it. */
import type { Duplex } from "node:stream";
import type { Network } from "../../../net/link.js";
import { MeshStream } from "../../../net/stream.js";
import type { Machine } from "../../machines/api.js";

/** QUIC alone takes about a second for this much. */
const SLOW_BYTES = 4 * 1024 * 1024;
/** A direct lane has failed by now, and one through a relay has had its chance. */
const SLOW_AFTER_MS = 4500;

export function lacksLane(stream: Duplex, progress: { bytesSent: number; isFinal?: boolean }, ms: number): boolean {
  const isSlow = progress.bytesSent >= SLOW_BYTES && (progress.isFinal === true || ms >= SLOW_AFTER_MS);
  return isSlow && stream instanceof MeshStream && !stream.hasUsedLane;
}

export function explainNoLane(
  { name, path, temporary, isLocal }: Machine,
  { laneState, relays }: Pick<Network, "laneState" | "relays">,
): string | undefined {
  if (isLocal) return undefined;
  const slow = `Data to and from ${name} has no TCP lane, so it moves at a few MB/s at most`;
  const ownRelay = "mesh relay enable --url http://HOST:8782";
  if (laneState === "off") return `${slow}: MESH_LANE is off here. Turn it on, and run: mesh restart`;
  if (path !== "relay") {
    const cure = `Open TCP to MESH_PORT (8781 unless set) on either machine, or serve a relay: ${ownRelay}`;
    return `${slow}: no TCP connection got through, or MESH_LANE is off there. ${cure}`;
  }
  if (relays.urls.length === 0 || relays.custom || temporary) {
    const where = `a machine with a public address${temporary ? " in the fleet that issued the code" : ""}`;
    return `${slow}: it is reached through a relay, and only a fleet's own relay carries lanes. On ${where}, run: ${ownRelay}`;
  }
  const causes = "It is down, its reverse proxy passes only WebSockets, or MESH_LANE is off there.";
  return `${slow}: the fleet's relay did not carry one. ${causes} Run mesh doctor on both machines.`;
}
