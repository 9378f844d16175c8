import t from "tap";
import { DaemonClient } from "../../dist/daemon/client/client.js";
import { onEach, selectMachines } from "../../dist/daemon/client/many.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine, startFleet } from "../support/machine.js";
import { until } from "../support/wait.js";

const { a, b } = await startFleet(t, ["a", "b"], IN_PROCESS);
const worker = await new Machine(t, "worker", IN_PROCESS).up();
await a.admit(worker, "worker");
const friend = await new Machine(t, "friend", IN_PROCESS).up();
await a.call("POST", "/v1/trust", { code: (await friend.call("POST", "/v1/codes", {})).code });

const tag = (on, machine, change) => on.call("PATCH", `/v1/machines/${machine}/tags`, change);
const tagsOf = async (on, machine) => (await on.call("GET", `/v1/machines/${machine}`)).tags;
const select = async (typed, scope) =>
  (await selectMachines(new DaemonClient(a.meshHome, scope), typed)).map(({ name }) => name);

t.test("a member sets tags, and the fleet sees them", async (t) => {
  t.strictSame((await tag(a, "worker", { add: ["GPU", "@lab", "gpu"] })).tags, ["gpu", "lab"]);
  await until("b knows the worker", async () => (await b.names()).includes("worker"));
  await tag(b, "b", { add: ["gpu", "old"] });
  await tag(a, "b", { remove: ["old", "never-had"] });
  t.strictSame(await tagsOf(b, "b"), ["gpu"]);
  t.strictSame(await tagsOf(worker, "local"), ["gpu", "lab"]);

  const before = a.read(".mesh/trust.json");
  await tag(a, "b", { add: ["gpu"] });
  t.equal(a.read(".mesh/trust.json"), before, "what is so already adds no record");
});

t.test("tags that cannot be set", async (t) => {
  const refusal = (on, machine, add) => on.error("PATCH", `/v1/machines/${machine}/tags`, { add });
  t.match(await refusal(worker, "local", ["prod"]), { code: exactly("not_permitted") });
  t.match(await refusal(a, "friend", ["gpu"]), { message: /not in the fleet/ });
  t.match(await refusal(a, "b", ["All"]), { message: /every machine/ });
  for (const bad of ["", "a b", "a,b", "x".repeat(33)]) t.match(await refusal(a, "b", [bad]), { message: /be a tag/ });
  const longest = Array.from({ length: 20 }, (_, index) => String(index).padEnd(32, "x"));
  t.match(await refusal(a, "b", longest), { message: /at most 20/ });
  t.equal((await tag(a, "a", { add: longest })).tags.length, 20, "the most that fit do fit in a record");
  await tag(a, "a", { remove: longest });
});

t.test("what MACHINES stands for", async (t) => {
  t.strictSame(await select("@all"), ["a", "b", "worker"], "a machine reached by a code is in no group");
  t.strictSame(await select("@GPU"), ["b", "worker"]);
  t.strictSame(await select("worker, local,@gpu,friend,"), ["worker", "a", "b", "friend"]);
  await t.rejects(select("b,nope"), { code: exactly("machine_unknown"), message: /"nope"/ });
  await t.rejects(select("@gpus"), { code: exactly("machine_unknown"), suggestion: /@all, @gpu, @lab/ });
  await t.rejects(select("GPU"), { suggestion: /write @gpu\.$/ });
  await t.rejects(select("@b"), { suggestion: /machine b, leave out the @/ });
  await t.rejects(select("b.mesh"), { suggestion: /^Write b:/ });
  await t.rejects(select(","), { code: exactly("invalid_argument") });

  const scope = { machines: ["b"] };
  t.strictSame(await select("@all", scope), ["b"]);
  await t.rejects(select("b,worker", scope), { code: exactly("not_permitted") });
  await t.rejects(select("@lab", scope), { suggestion: /from @all, @gpu, or/ });
});

t.test("machines take turns, and one failure stops no other", async (t) => {
  let running = 0;
  let most = 0;
  const machines = ["p", "q", "r"].map((name) => ({ name }));
  const work = async ({ name }) => {
    most = Math.max(most, ++running);
    await Promise.resolve();
    running--;
    if (name === "p") throw new Error("broken");
    return { machine: "forged", done: true };
  };
  const results = await onEach(machines, work, 2);
  t.match(results, [{ machine: "p", error: Error }, { machine: "q", done: true }, { machine: "r" }]);
  t.equal(most, 2);
});
