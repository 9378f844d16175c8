// 1,000 machines in this one process, over the in-memory link. They share one core, so work is counted and not timed.
import { TIMEOUTS } from "../../dist/daemon/base/timeouts.js";
import { simulateFleet } from "../../test/support/simulated-fleet.js";
import { until } from "../../test/support/wait.js";
import { median, print } from "./measure.mjs";

const MEMBERS = 5;
/** A smaller size only shows that the rows run. */
const SIZE = Number(process.env.MESH_BENCH_MACHINES ?? 1000);
const PATIENCE_MS = 600_000;
/** A machine that waits for its turn on the core is not one that has failed to answer. */
const DEADLINES = ["linkSilence", "helloReply", "helloArrival", "rosterPush", "rosterPull", "request"];
/** For the same reason, a handshake can outlast the usual pause before a ping or a wider search of the ring. */
const PAUSES = { heartbeat: 120_000, ringStep: 120_000 };

export async function simulation(t) {
  const usual = { ...TIMEOUTS };
  for (const name of DEADLINES) TIMEOUTS[name] = PATIENCE_MS;
  Object.assign(TIMEOUTS, PAUSES);
  t.teardown(() => Object.assign(TIMEOUTS, usual));
  const row = (what, unit, figure) => print(`${SIZE} simulated machines: ${what}`, unit, figure);

  const { members, workers } = await simulateFleet(t, MEMBERS, SIZE - MEMBERS);
  const [founder, laptop, stolen] = members;
  await until("the links to settle", () => workers.every(({ links }) => links.length === MEMBERS + 2), PATIENCE_MS);
  const counts = [...members, ...workers].map(({ links }) => links.length);
  row("a worker keeps", "links", median(counts));
  row(`all keep, of ${(SIZE * (SIZE - 1)) / 2} pairs`, "links", counts.reduce((sum, count) => sum + count) / 2);

  async function costOf(what, removed, remove) {
    const before = process.cpuUsage();
    await remove();
    await until("the removal", () => workers.every((worker) => !worker.knows(removed)), PATIENCE_MS);
    const { user, system } = process.cpuUsage(before);
    row(`${what}, and costs each`, "ms of a core", (user + system) / 1000 / SIZE);
  }
  await costOf("a removal reaches all", laptop, () => founder.remove(laptop));

  await Promise.all(members.map((member) => member.down()));
  const { trust } = workers[0];
  const removal = founder.trust.sign(stolen.id, { kind: "remove", keep: [] });
  await costOf("with no member online it goes round the ring", stolen, () => trust.accept(founder.id, [removal]));
}
