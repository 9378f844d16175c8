/**
 * Which links a machine keeps. Workers never drive each other, so in a large fleet a worker needs only the members. It
 * also links to the next worker that is online, in the order of their keys. That ring carries a removal when no member
 * is there to, or the only one within reach is the machine that was removed.
 */
import type { MachineId } from "../../../certs/identity.js";
import type { Roster, RosterEntry } from "../../../certs/roster.js";

export const TOPOLOGY = {
  /** In a fleet of up to this many, every machine links to every other. */
  smallFleet: 12,
  /** How many workers one tries before it gives up on the ring, since each that is offline costs dials. */
  successors: 64,
};

/** A relay's host tells each machine its public address, so all link to it. */
function linksToAll({ role, relayUrl }: RosterEntry): boolean {
  return role === "member" || relayUrl !== undefined;
}

/** Whether two machines of a fleet keep a link, apart from the ring. */
export function alwaysLinked({ machines }: Roster, one: RosterEntry, other: RosterEntry): boolean {
  return machines.size <= TOPOLOGY.smallFleet || linksToAll(one) || linksToAll(other);
}

/** The workers that follow `self` in the ring, the nearest first. Empty for a machine that links to all. */
export function successorsOf(roster: Roster, self: RosterEntry): MachineId[] {
  const others = [...roster.machines.values()].filter((other) => other !== self && !alwaysLinked(roster, self, other));
  const ids = others.map(({ id }) => id).sort();
  return [...ids.filter((id) => id > self.id), ...ids.filter((id) => id < self.id)].slice(0, TOPOLOGY.successors);
}
