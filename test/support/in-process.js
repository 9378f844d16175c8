// Daemons within the test's own process, linked in memory. They start in a fraction of the time.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { MeshError } from "../../dist/daemon/base/errors.js";
import { TIMEOUTS } from "../../dist/daemon/base/timeouts.js";

/** Options for `Machine`, `startMachines` and `startFleet`. */
export const IN_PROCESS = { inProcess: true };

/** The same over real QUIC and lanes, for a test that needs a hand on the links. */
export const IN_PROCESS_QUIC = { inProcess: "quic" };

/** Changes time-outs, or another table of limits, for every in-process daemon until the test ends. */
export function override(t, values, table = TIMEOUTS) {
  const unknown = Object.keys(values).filter((name) => !(name in table));
  if (unknown.length > 0) throw new Error(`the table has no ${unknown.join(", ")}`);
  const before = Object.fromEntries(Object.keys(values).map((name) => [name, table[name]]));
  Object.assign(table, values);
  t.teardown(() => Object.assign(table, before));
}

const networks = new Map();

export const networkOf = ({ meshHome }) => networks.get(meshHome);

/** Cuts an in-process machine's links, and lets it make no others. Returns the function that plugs it in again. */
export async function unplug(machine) {
  const network = networkOf(machine);
  const { port } = network;
  await network.close(new MeshError("link_lost", "The link fell silent."));
  return () => void network.bind({ id: machine.id }, network.relays, { kept: port }).then(() => network.emit("moved"));
}

/** Returns the function that stops it. */
export async function startInProcess({ meshHome, name, env, inProcess }) {
  // Imported late, since many test files need neither.
  const { startDaemon } = await import("../../dist/daemon/daemon.js");
  const Network =
    inProcess === "quic"
      ? (await import("../../dist/daemon/net/quic/network.js")).QuicNetwork
      : (await import("../../dist/daemon/net/memory/network.js")).MemoryNetwork;
  const createNetwork = (known) => networks.set(meshHome, new Network(known, { hasLanes: true })).get(meshHome);
  const daemon = await startDaemon({ home: meshHome, name, env, createNetwork });
  // A lock lasts as long as its process, and this process goes on.
  const stopped = daemon.stopped.then(() => rmSync(join(meshHome, "lock"), { recursive: true, force: true }));
  return () => {
    daemon.stop();
    return stopped;
  };
}
