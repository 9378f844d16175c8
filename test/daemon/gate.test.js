import t from "tap";
import { signRecord } from "../../dist/certs/records.js";
import { CAPABILITIES } from "../../dist/daemon/base/capabilities.js";
import { OPERATIONS } from "../../dist/daemon/operations.js";
import { Gate } from "../../dist/daemon/rpc/gate.js";
import { OperationRouter } from "../../dist/daemon/rpc/operation-router.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine, startFleet } from "../support/machine.js";
import { identityOf, PROTOCOL, startMemoryRogue, stateOf } from "../support/rogue.js";
import { until, untilGone } from "../support/wait.js";

const { atlas, laptop, ...others } = await startFleet(
  t,
  ["atlas", "laptop", "vps:worker", "blocked", "narrow", "gone"],
  IN_PROCESS,
);
const rogues = { stranger: await startMemoryRogue(t) };
for (const machine of Object.values(others)) {
  await machine.down();
  rogues[machine.name] = await startMemoryRogue(t, identityOf(machine));
}
await atlas.ok("block", "blocked");
await atlas.ok("remove", "gone");

t.test("every route refuses whoever lacks what it needs", async (t) => {
  const machineRoutes = OPERATIONS.filter(({ needs }) => needs !== "owner");
  for (const { route: key, needs, stream } of machineRoutes.filter((spec) => spec.needs !== "anyone")) {
    const [method, path] = key.replace(/:\w+/g, "x").split(" ");
    const expected = { stranger: "not_trusted", gone: "removed" };
    if (needs !== "fleet") Object.assign(expected, { vps: "not_permitted", blocked: "blocked" });
    const lacking = needs === "files" ? ["files.read", "files.write"] : CAPABILITIES.filter((name) => name === needs);
    if (lacking.length > 0) {
      await atlas.call("PATCH", "/v1/access/narrow", {
        capabilities: CAPABILITIES.filter((name) => !lacking.includes(name)),
      });
      expected.narrow = "capability_denied";
    }
    const seen = {};
    for (const who of Object.keys(expected)) {
      const headers = stream && { connection: "upgrade", upgrade: "mesh-stream" };
      seen[who] = (await rogues[who].call(atlas, method, path, undefined, headers)).body.error.code;
    }
    t.strictSame(seen, expected, key);
  }
  t.strictSame(
    machineRoutes
      .filter((spec) => spec.needs === "anyone")
      .map(({ route }) => route)
      .sort(),
    ["POST /peer/hello", "POST /peer/join", "POST /peer/trust"],
    "only these are open to strangers",
  );
});

t.test("an operation with no audit action, no handler or no place in the list stops the start", async (t) => {
  const forgotten = { route: "GET /v1/forgotten", needs: "exec" };
  t.throws(() => new Gate({}).serve(forgotten, () => "secret"), /declares no audit action/);
  const router = new OperationRouter();
  t.throws(() => router.mount([forgotten], {}), /has no handler/);
  router.serve(forgotten, () => "secret");
  t.throws(() => router.mount([], {}), /is not in operations\.ts/);
});

t.test("records are not taken from those who may not give them", async (t) => {
  const { fleet, records } = stateOf(others.gone);
  const sign = (rogue, subject, statement) =>
    signRecord(rogue.identity, { fleet, subject, seq: 99, ...statement }).signed;
  const { stranger, gone, vps } = rogues;
  const admission = (signer) => sign(signer, stranger.id, { kind: "admit", name: "intruder", role: "member" });
  const eviction = (signer) => sign(signer, laptop.id, { kind: "remove", keep: [] });
  const hello = (extra) => ({ protocol: PROTOCOL, instance: "x", admission: [...records, ...extra] });

  for (const signer of [stranger, gone, vps]) {
    const reply = await stranger.call(atlas, "POST", "/peer/hello", hello([admission(signer), eviction(signer)]));
    t.ok(reply.body.refusal);
  }
  t.match((await gone.call(atlas, "POST", "/peer/hello", hello([eviction(gone)]))).body, {
    refusal: { code: exactly("removed") },
  });
  t.equal((await vps.call(atlas, "POST", "/peer/sync", { records: [admission(vps), eviction(vps)] })).status, 200);
  const coup = sign(gone, atlas.id, { kind: "remove", keep: [] });
  for (const carrier of [vps, rogues.narrow])
    t.equal((await carrier.call(atlas, "POST", "/peer/sync", { records: [coup] })).status, 200);
  t.strictSame(await atlas.names(), ["atlas", "blocked", "laptop", "narrow", "vps"]);
});

t.test("allow and block take effect on live commands, and say how to undo them", async (t) => {
  for (const [change, undo, refusal] of [
    [
      ["allow", "laptop", "files.read,jobs"],
      ["allow", "laptop", "default"],
      /the exec capability.*\n.*mesh allow laptop exec,jobs,files.read$/m,
    ],
    [["block", "laptop"], ["unblock", "laptop"], /atlas has blocked laptop.*\n.*mesh unblock laptop/],
  ]) {
    const command = laptop.start(["exec", "atlas", `echo $$ >${change[0]}; exec sleep 300`]);
    const pid = await atlas.pidFrom(change[0]);
    t.match(await atlas.mesh(...change), { code: 0, stderr: /could get round this.*--role worker/ });
    t.equal((await command.done).code, 255);
    await untilGone(pid);
    t.match(await laptop.mesh("exec", "atlas", "true"), { code: 255, stderr: refusal });
    t.equal(await atlas.ok("exec", "laptop", "echo still"), "still");
    await atlas.ok(...undo);
    t.equal(await laptop.ok("exec", "atlas", "echo back"), "back");
  }
  t.match(await atlas.mesh("allow", "laptop", "exce"), { code: 2, stderr: /"exce" is not a capability/ });

  const friend = await new Machine(t, "friend", IN_PROCESS).up();
  await laptop.ok("trust", await friend.ok("code", "--allow", "files.read"));
  t.match(await laptop.mesh("exec", "friend", "true"), { code: 255, stderr: /mesh allow laptop exec,files.read/ });
  await friend.ok("allow", "laptop", "exec");
  t.equal(await laptop.ok("exec", "friend", "echo ok"), "ok");
});

t.test("the audit trail has who did what and how it ended, and can be followed", async (t) => {
  const since = new Date().toISOString();
  const follower = atlas.start(["audit", "-f", "--machine", "laptop", "--since", since]);
  const command = laptop.start(["exec", "atlas", "read line; exit 7"]);
  await follower.waitFor(/laptop {2}exec {2}started {2}command="read line; exit 7"/);
  command.stdin.end("typed\n");
  await follower.waitFor(/exec {2}exited .*exitCode=7/);
  t.notMatch(follower.output(), /typed|refused/);

  const all = (await atlas.json("audit", "-n", "10000")).entries.map(
    ({ machine, action, outcome }) => `${machine} ${action} ${outcome}`,
  );
  for (const line of [
    "laptop join ok",
    "atlas admit ok",
    "atlas remove ok",
    "atlas block ok",
    "atlas allow ok",
    "vps exec refused",
    "laptop exec cancelled",
  ]) {
    t.ok(all.includes(line), line);
  }
  t.strictSame((await atlas.json("audit", "--machine", "vps", "--since", since)).entries, []);
  t.ok(
    (await atlas.json("audit", "gone", "--until", since)).entries.length > 0,
    "a removed machine can still be looked up",
  );
});

t.test("a call that was answered is audited as ok, from this machine too", async (t) => {
  for (const machine of [atlas, laptop]) await machine.ok("job", "ls", "atlas");
  const listings = await until("both entries", async () => {
    const found = (await atlas.json("audit")).entries.filter(
      ({ action, outcome }) => action === "job.list" && outcome !== "refused",
    );
    return found.length >= 2 && found.slice(-2);
  });
  t.strictSame(
    listings.map(({ outcome }) => outcome),
    ["ok", "ok"],
  );
});
