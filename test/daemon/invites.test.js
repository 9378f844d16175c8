// Invites for several machines, and ephemeral machines.
import { mkdirSync } from "node:fs";
import t from "tap";
import { acquireLock } from "../../dist/daemon/state/lock.js";
import { appFolder } from "../../dist/daemon/state/stable-path.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS, override } from "../support/in-process.js";
import { Machine, startFleet, startMachines } from "../support/machine.js";
import { until } from "../support/wait.js";

const { hub, desk } = await startFleet(t, ["hub", "desk"], IN_PROCESS);
const runners = Object.values(await startMachines(t, ["r1", "r2", "r3", "r4"], IN_PROCESS));
const invite = async (on, terms) => (await on.call("POST", "/v1/invites", terms)).code;
const join = (machine, code) => machine.call("POST", "/v1/join", { code });
const recordsOf = (machine) => JSON.parse(machine.read(".mesh/trust.json")).records.map(({ body }) => JSON.parse(body));
const untilNames = (machine, names) => until(names, async () => (await machine.names()).sort().join(" ") === names);

const code = await hub.ok("invite", "--uses", "3", "--tag", "ci,linux", "--ephemeral");
const replies = await Promise.all(runners.map((runner) => runner.api("POST", "/v1/join", { code })));
const [first, second, third] = runners.filter((_, index) => replies[index].status === 200);
const refused = runners.find((_, index) => replies[index].status !== 200);

async function comeAndGo(uses) {
  const again = await invite(hub, { uses, tags: ["ci"], ephemeral: true });
  for (let count = 0; count < uses; count++) {
    await join(first, again);
    await first.call("POST", "/v1/leave", {});
  }
}

t.test("a code admits exactly as many as it has uses", async (t) => {
  t.strictSame(replies.map(({ body }) => body.error?.code ?? "ok").sort(), ["code_used", "ok", "ok", "ok"]);
  t.match((await hub.call("GET", "/v1/codes")).codes.at(-1), { status: "used", uses: 3, used: 3 });
  const { tags, role } = await desk.sees(first.name, { ephemeral: true });
  t.strictSame([tags, role], [["ci", "linux"], "member"]);
});

t.test("joining again changes nothing, and spends nothing", async (t) => {
  t.match(await first.mesh("join", code), { code: 0, stderr: /already in hub's fleet/ });
  t.match(await join(desk, await invite(hub, { role: "worker" })), { alreadyJoined: true, role: "member" });
  t.match((await hub.call("GET", "/v1/codes")).codes.at(-1), { status: "unused", used: 0 });
  t.match(await desk.error("POST", "/v1/join", { code: await invite(refused) }), { code: exactly("already_in_fleet") });
});

t.test("an ephemeral member drives, and cannot change the fleet", async (t) => {
  await first.sees("desk");
  t.match(await first.exec("desk", "echo hi"), { stdout: "hi\n" });
  t.match(await first.error("POST", "/v1/invites", {}), { code: exactly("not_permitted"), message: /ephemeral/ });
  t.match(await first.error("DELETE", "/v1/machines/desk"), { code: exactly("not_permitted") });
});

t.test("it leaves when it stops, and the roster forgets it", async (t) => {
  await first.down();
  await second.down();
  await untilNames(desk, `desk hub ${third.name}`);
  await first.up();
  t.match(await first.call("GET", "/v1/daemon"), { fleetSize: 1, role: "member", warnings: { length: 0 } });

  await comeAndGo(6);
  // What stays: three admissions, the tags of the one still there, and one record for all that went.
  const kinds = (machine) => recordsOf(machine).map(({ kind }) => kind);
  for (const machine of [hub, desk, third]) await until("a short roster", () => kinds(machine).length === 5);
  t.strictSame(kinds(desk).sort(), ["admit", "admit", "admit", "forget", "tag"]);
  t.match(await hub.exec(third.name, "true"), { exitCode: 0 });
});

t.test("it stays through a restart, and starts afresh if it was forgotten meanwhile", async (t) => {
  // As the restarter does.
  mkdirSync(appFolder(third.meshHome), { recursive: true });
  acquireLock(appFolder(third.meshHome));
  await third.down();
  await hub.sees(third.name, { status: "offline" });

  await hub.call("DELETE", `/v1/machines/${third.name}`);
  await comeAndGo(3);
  await until("a short roster", () => recordsOf(desk).length === 3);
  await third.up();
  t.match(await join(third, await invite(hub)), { alreadyJoined: false, ephemeral: false });
});

t.test("a code's uses are counted across a restart", async (t) => {
  const twice = await invite(desk, { uses: 2, ephemeral: true });
  await join(first, twice);
  await first.call("POST", "/v1/leave", {});
  await desk.down();
  await desk.up();
  await join(first, twice);
  await first.call("POST", "/v1/leave", {});
  t.equal((await first.error("POST", "/v1/join", { code: twice })).code, "code_used");
});

t.test("one that vanishes is removed after a while, and a lasting one is not", async (t) => {
  override(t, { ephemeralAway: 300 });
  const judge = await new Machine(t, "judge", IN_PROCESS).up();
  await join(first, await invite(judge, { ephemeral: true }));
  await join(refused, await invite(judge));
  await refused.down();
  // With a new key and nobody told, it is as gone as a machine that lost its power.
  await first.call("POST", "/v1/leave", { copy: true });
  await until("the removal", async () => (await judge.names()).length < 3);
  t.strictSame(await judge.names(), ["judge", refused.name]);
});
