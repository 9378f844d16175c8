import t from "tap";
import { decodeCode } from "../../dist/certs/codes.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine, startFleet, startMachines } from "../support/machine.js";
import { identityOf, PROTOCOL, startMemoryRogue, startRogue, stateOf } from "../support/rogue.js";
import { until, untilGone } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
const friendNamed = (t, name) => new Machine(t, name, IN_PROCESS).up();
const codeOf = async (issuer) => (await issuer.call("POST", "/v1/codes", {})).code;
const trust = async (redeemer, issuer) => redeemer.call("POST", "/v1/trust", { code: await codeOf(issuer) });
const redemption = (code, name = "rogue") => ({
  protocol: PROTOCOL,
  secret: decodeCode(code).secret.toString("hex"),
  name,
});

t.test("a code lets me drive a friend's machine, one way, until they end it", async (t) => {
  const { pat, pats2 } = await startFleet(t, ["pat", "pats2"], IN_PROCESS);
  const issued = await pat.mesh("code");
  t.match(issued.stderr, /grants: exec, terminal.*\n.*full control of your account/);
  t.match(issued.stderr, /Warning: .* could also drive pats2/);
  t.match(await laptop.json("trust", ...issued.stdout.toUpperCase().match(/.{1,30}/g)), {
    ok: true,
    machineId: pat.id,
    name: "pat",
  });
  t.match(await laptop.sees("pat"), { temporary: true, reachable: true, platform: process.platform });
  t.equal(await laptop.ok("exec", "pat", "pwd"), pat.home);

  t.match(await pat.mesh("exec", "laptop", "true"), { code: 255, stderr: /one way/ });
  t.strictSame(
    [await pat.names(), await atlas.names()],
    [
      ["pat", "pats2"],
      ["atlas", "laptop"],
    ],
  );
  t.match(await pat.ok("ls"), /Guests[^]*laptop/);
  t.match(await pat.ok("code", "ls"), /connection +used .* laptop/);

  await Promise.all([pat.down(), laptop.down()]);
  await Promise.all([pat.up(), laptop.up()]);
  const command = laptop.start(["exec", "pat", "echo $$ >pid; exec sleep 300"]);
  const pid = await pat.pidFrom("pid");
  const knowledge = (machine) => ["trust.json", "peers.json"].map((name) => machine.read(`.mesh/${name}`)).join();
  t.notMatch(knowledge(pat), new RegExp(`atlas|${atlas.id}`));
  t.notMatch(knowledge(laptop), new RegExp(`pats2|${pats2.id}`));
  t.notMatch(
    knowledge(atlas) + knowledge(pats2),
    new RegExp(`"name": "(pat|laptop)"`),
    "nothing is passed on to other members",
  );

  await pat.ok("remove", "laptop");
  t.match(await command.done, { code: 255, stderr: /fresh code/ });
  await untilGone(pid);
  t.match(await laptop.mesh("exec", "pat", "true"), { code: 255, stderr: /fresh code/ });
  await until("pat to leave the list", async () => !(await laptop.names()).includes("pat"));

  await laptop.ok("trust", await pat.ok("code"));
  t.equal(await laptop.ok("exec", "pat", "echo again"), "again");
  await laptop.ok("remove", "pat");
  t.strictSame((await pat.json("ls")).guests, [], "the redeemer can end it too");
});

t.test("temporary trust outlasts a crash of both machines", async (t) => {
  const { host, guest } = await startMachines(t, ["host", "guest"]);
  await trust(guest, host);
  await Promise.all([host.kill(), guest.kill()]);
  await Promise.all([host.up(), guest.up()]);
  await guest.sees("host");
  t.equal((await guest.exec("host", "pwd")).stdout, `${host.home}\n`);
});

t.test("the friend's key reaches nothing here, even asking by hand", async (t) => {
  const friend = await friendNamed(t, "nosy");
  await trust(laptop, friend);
  await friend.down();
  const rogue = await startMemoryRogue(t, identityOf(friend));
  const { body } = await rogue.call(laptop, "POST", "/peer/hello", { protocol: PROTOCOL, instance: "x" });
  t.strictSame(Object.keys(body.hello).sort(), ["instance", "protocol"]);
  for (const path of ["/peer/sync", "/peer/locate"]) {
    t.equal((await rogue.call(laptop, "POST", path, { records: [], have: [], ids: [atlas.id] })).status, 403, path);
  }
});

t.test("the default terms are an hour idle and a day in all, and hold across a restart", async (t) => {
  const friend = await friendNamed(t, "aged");
  for (const [field, minutes, isAlive] of [
    ["lastUsedAt", 59, true],
    ["lastUsedAt", 61, false],
    ["since", 1439, true],
    ["since", 1441, false],
  ]) {
    await trust(laptop, friend);
    await friend.down();
    const state = stateOf(friend);
    state.guests[0][field] -= minutes * 60_000;
    friend.write(".mesh/trust.json", JSON.stringify(state));
    await friend.up();
    t.match(
      await laptop.mesh("exec", "aged", "true"),
      isAlive ? { code: 0 } : { code: 255, stderr: /lapsed.*fresh code/ },
      `${field} ${minutes}`,
    );
  }
});

t.test("running work counts as use and presence does not; the total limit cuts work short", async (t) => {
  const friend = await friendNamed(t, "idle");
  await laptop.call("POST", "/v1/trust", { code: await friend.ok("code", "--idle", "3s") });
  t.match(await laptop.exec("idle", "sleep 5"), { status: "exited" });
  t.match(await laptop.exec("idle", "true"), { status: "exited" });
  const { jobId } = await laptop.call("POST", "/v1/machines/idle/jobs", { command: "sleep 300" });
  await until("the lapse", async () => !(await laptop.names()).includes("idle"));
  t.match(await laptop.error("POST", "/v1/machines/idle/exec", { command: "true" }), { code: exactly("trust_lapsed") });

  t.match(await friend.ok("audit"), new RegExp(`lapse .*${jobId}`), "the jobs that it left are listed");

  await laptop.call("POST", "/v1/trust", { code: await friend.ok("code", "--max", "3s") });
  t.match(await laptop.exec("idle", "echo $$ >pid; exec sleep 300"), { status: "unknown", reason: /lapsed/ });
  await untilGone(await friend.pidFrom("pid"));
});

t.test("each way that a code can fail has its own error, and none spends it", async (t) => {
  const { issuer, other } = await startMachines(t, ["issuer", "other"], IN_PROCESS);
  const failure = async (machine, path, code) => (await machine.error("POST", path, { code })).code;
  const [code, invite, cancelled] = [await issuer.ok("code"), await issuer.ok("invite"), await issuer.json("code")];
  const expired = await issuer.ok("code", "--ttl", "1ms");
  await issuer.ok("code", "cancel", cancelled.id);

  t.equal(await failure(other, "/v1/trust", code.slice(0, -1)), "code_invalid");
  t.equal(await failure(other, "/v1/join", code), "code_wrong_kind");
  t.equal(await failure(other, "/v1/trust", invite), "code_wrong_kind");
  t.equal(await failure(other, "/v1/trust", expired), "code_expired");
  t.equal(await failure(other, "/v1/trust", cancelled.code), "code_cancelled");

  const rogue = await startMemoryRogue(t);
  t.match(
    (await rogue.call(issuer, "POST", "/peer/join", redemption(code))).body,
    { error: { code: exactly("code_wrong_kind") } },
    "the issuer checks too",
  );
  t.match((await rogue.call(issuer, "POST", "/peer/trust", { ...redemption(code), secret: "0".repeat(32) })).body, {
    error: { code: exactly("code_unknown") },
  });
  t.match(
    (await rogue.call(issuer, "POST", "/peer/trust", { ...redemption(code), protocol: { oldest: 9, newest: 9 } })).body,
    {
      error: { code: exactly("version_mismatch"), suggestion: /Upgrade mesh on the issuing machine/ },
    },
  );

  await other.ok("trust", code);
  t.equal(await failure(atlas, "/v1/trust", code), "code_used");
  t.match(await issuer.mesh("code", "cancel", code), { code: 1, stderr: /mesh remove other/ });
});

for (const [command, path] of [
  ["code", "/peer/trust"],
  ["invite", "/peer/join"],
]) {
  t.test(`of twenty who redeem one ${command} at once, one wins and may retry`, async (t) => {
    const issuer = await new Machine(t, "issuer").up();
    const body = redemption(await issuer.ok(command));
    const rogues = await Promise.all(Array.from({ length: 20 }, () => startRogue(t)));
    const replies = await Promise.all(rogues.map((rogue) => rogue.call(issuer, "POST", path, body)));
    t.strictSame(replies.map((reply) => reply.body.error?.code ?? "won").sort(), [
      ...Array(19).fill("code_used"),
      "won",
    ]);
    await issuer.kill();
    await issuer.up();
    t.equal(
      (await rogues[replies.findIndex(({ status }) => status === 200)].call(issuer, "POST", path, body)).status,
      200,
    );
  });
}

t.test("a temporary peer cannot pass for a member", async (t) => {
  const impostor = await friendNamed(t, "Atlas");
  t.equal((await laptop.json("trust", await impostor.ok("code"))).name, "temp-Atlas");
  t.equal(await laptop.ok("exec", "Atlas", "pwd"), atlas.home);
  t.match(await laptop.mesh("rename", "temp-Atlas", "atlas"), { code: 1, stderr: /taken/ });

  const early = await friendNamed(t, "nas");
  await trust(laptop, early);
  await laptop.ok("rename", "atlas", "nas");
  t.equal(await laptop.ok("exec", "nas", "pwd"), atlas.home, "a member takes its name from a temporary peer");
  await laptop.ok("rename", "nas", "atlas");
  t.match(await laptop.mesh("exec", "nas", "pwd"), { code: 255 }, "and the name does not fall back to it");

  for (const [claimed, given] of [
    ["local", "local-machine"],
    ["\u001b[2Jаtlas\n", "2J-tlas"],
    [atlas.id.slice(0, 8), `temp-${atlas.id.slice(0, 8)}`],
  ]) {
    const rogue = await startMemoryRogue(t);
    await rogue.call(laptop, "POST", "/peer/trust", redemption(await codeOf(laptop), claimed));
    t.equal((await laptop.call("GET", "/v1/machines")).guests.find(({ id }) => id === rogue.id).name, given);
  }
});

t.test("a peer's words are printed with control characters escaped", async (t) => {
  const host = await friendNamed(t, "host");
  await trust(laptop, host);
  const { stderr } = await laptop.mesh("exec", "--cwd", "/\u001b[2J\u009b\u202e\nfake", "host", "true");
  t.ok(stderr.includes(String.raw`/\u001b[2J\u009b\u202e\u000afake`));
  await laptop.ok("exec", "host", ": '\u001b[2J\u009b\u202e'");
  for (const flags of [[], ["--json"]]) t.notMatch(await host.ok("audit", ...flags), /[^\n -~]/);
});
