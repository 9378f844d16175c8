import t from "tap";
import { TOPOLOGY } from "../../dist/daemon/fleet/presence/topology.js";
import { IN_PROCESS, override } from "../support/in-process.js";
import { Machine, startFleet } from "../support/machine.js";
import { simulateFleet } from "../support/simulated-fleet.js";
import { until } from "../support/wait.js";

override(t, { ringStep: 100, crossedLinks: 300, longestRedial: 500 });

const sameSet = (one, other) => one.toSorted().join() === other.toSorted().join();
const all = (what, machines, check) => until(what, () => machines.every(check));

/** Waits until each of these workers has a link to each of these members, to its two neighbours, and to no other. */
function settled(members, workers) {
  return all("the links to settle", workers, (worker, index) => {
    const wanted = [...members, workers.at(index - 1), workers[(index + 1) % workers.length]];
    return sameSet(worker.links, [...new Set(wanted.map(({ id }) => id))]);
  });
}

t.test("a simulated fleet of 3 members and 16 workers", async (t) => {
  const { members, workers } = await simulateFleet(t, 3, 16);
  const [founder, laptop, stolen] = members;
  await t.resolves(settled(members, workers), "a worker links to the members and to two workers");
  await t.resolves(
    all("every link", members, ({ links }) => links.length === 18),
    "a member links to all",
  );
  await all("addresses", workers, (worker) =>
    workers.every((other) => other === worker || worker.fleet.book.get(other.id).addresses.length > 0),
  );

  const removed = workers.pop();
  t.equal((await founder.remove(removed)).told.length, 17, "a member tells everyone itself");
  await t.resolves(settled(members, workers), "the ring closes over a removed worker");

  const away = workers.slice(2, 8);
  const present = workers.filter((worker) => !away.includes(worker));
  await Promise.all(away.map((worker) => worker.down()));
  await t.resolves(settled(members, present), "and over a run of workers that are offline");

  // The stolen member hears nothing of its removal, as if it kept that to itself.
  stolen.trust.accept = () => {};
  await laptop.remove(stolen);
  await Promise.all([founder.down(), laptop.down()]);
  t.ok(away.every((worker) => worker.knows(stolen)));
  for (const worker of away) await worker.up();
  await t.resolves(
    all("the removal", workers, (worker) => !worker.knows(stolen)),
    "workers that return to find only the removed member learn of it from the ring",
  );
  await t.resolves(settled([], workers), "and get their places back");
});

t.test("whole daemons, in a fleet that outgrows linking every pair", async (t) => {
  override(t, { smallFleet: 5 }, TOPOLOGY);
  const { boss, ...rest } = await startFleet(t, ["boss", ...[1, 2, 3, 4].map((n) => `w${n}:worker`)], IN_PROCESS);
  const linked = async (machine) =>
    (await machine.machines()).flatMap(({ name, path, isLocal }) => (path && !isLocal ? name : []));
  t.strictSame(await linked(rest.w1), ["boss", "w2", "w3", "w4"], "while it is small, every pair is linked");

  const last = await new Machine(t, "w5", IN_PROCESS).up();
  await boss.admit(last, "worker");
  const [first, next, far, other, previous] = [...Object.values(rest), last].sort((a, b) => (a.id < b.id ? -1 : 1));
  await until("links to close", async () => sameSet(await linked(first), ["boss", next.name, previous.name]));

  await boss.sees(far.name);
  const listed = await first.sees(far.name);
  t.has(listed, { path: null, rttMs: null, platform: process.platform }, "a member says who else is online");
  const { machines: checks } = await first.call("GET", "/v1/doctor");
  t.notOk(
    checks.some(({ name }) => name === far.name),
    "the lack of a link is no fault",
  );
  const asked = await first.call("GET", `/v1/doctor?machine=${far.name}`);
  t.has(asked.machines[0], { status: "ok" }, "and one is made when asked for");

  await other.down();
  t.ok((await first.sees(other.name, { status: "offline" })).lastSeenAt, "a member says who is offline");
  await boss.down();
  await first.sees(far.name, { status: "unknown" });
  await first.sees("boss", { status: "offline" });
  t.match(await first.ok("ls"), new RegExp(`${far.name} +unknown`), "with no member to ask, it does not guess");
});
