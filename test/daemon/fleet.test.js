import t from "tap";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS } from "../support/in-process.js";
import { allConnected, Machine, startFleet, startMachines } from "../support/machine.js";
import { until, untilGone } from "../support/wait.js";

t.test("three machines all meet after two joins, and again after any restart", async (t) => {
  const { a, b, c } = await startMachines(t, ["a", "b", "c"]);
  t.match(await b.mesh("join", await a.ok("invite")), { code: 0, stderr: /full control of this machine: a,/ });
  t.strictSame((await b.admit(c)).controlledBy, ["a", "b"]);
  await allConnected([a, b, c]);
  t.match(await c.sees("a"), {
    id: a.id,
    role: "member",
    reachable: true,
    isLocal: false,
    temporary: false,
    path: "lan",
    platform: process.platform,
  });
  t.equal(await c.ok("exec", "a", "pwd"), a.home);

  await Promise.all([a.kill(), b.ok("down"), c.kill()]);
  for (const machine of [c, a, b]) await machine.up();
  await allConnected([a, b, c]);
  t.equal(await a.ok("exec", "c", "pwd"), c.home);

  // Each moves while the other is down, so only the third knows where they are.
  await Promise.all([a.ok("down"), c.ok("down")]);
  for (const machine of [a, c]) {
    machine.write(
      ".mesh/peers.json",
      JSON.stringify({ ...JSON.parse(machine.read(".mesh/peers.json")), port: undefined }),
    );
    await machine.up();
  }
  await allConnected([a, b, c]);
});

t.test("a newcomer convinces a machine that was away, with nobody to vouch for it", async (t) => {
  const { a, b } = await startFleet(t, ["a", "b"]);
  await a.ok("down");
  const c = new Machine(t, "c");
  await c.ok("join", "--name", "c", await b.ok("invite"));
  await b.ok("down");
  await a.up();
  t.equal(await c.ok("exec", "a", "pwd"), a.home);
  t.strictSame(await a.names(), ["a", "b", "c"]);
});

t.test("join refuses while the machine has a fleet, and spends nothing", async (t) => {
  const [{ b }, { x, y }] = await Promise.all([
    startFleet(t, ["a", "b"], IN_PROCESS),
    startMachines(t, ["x", "y"], IN_PROCESS),
  ]);
  const code = await x.ok("invite");
  t.match(await b.mesh("join", code), { code: 1, stderr: /already belongs to a fleet, with a.*\n.*mesh leave/ });
  t.match(await x.mesh("join", code), { code: 1, stderr: /this very machine/ });
  const stale = await y.ok("invite");
  t.equal((await y.start(["join", "-"], { input: `${code}\r\n` }).done).code, 0);
  await b.ok("leave");
  t.match(
    await b.error("POST", "/v1/join", { code: stale }),
    { code: exactly("code_unknown") },
    "an invite does not follow its issuer into a fleet",
  );
});

t.test("a worker is driven and does nothing else", async (t) => {
  const { laptop, vps } = await startFleet(t, ["laptop", "vps:worker"], IN_PROCESS);
  t.equal(await laptop.ok("exec", "vps", "pwd"), vps.home);
  for (const args of [["exec", "laptop", "true"], ["invite"], ["remove", "laptop"], ["rename", "local", "x"]]) {
    t.match((await vps.mesh(...args)).stderr, /vps is a worker/, args[0]);
  }
  t.match(await vps.sees("laptop"), { reachable: false });

  const { id, told } = await vps.json("leave");
  t.not(id, vps.id);
  t.match(told, [{ name: "laptop" }]);
  t.strictSame([await laptop.names(), await vps.names()], [["laptop"], ["vps"]]);
});

t.test("a clash of names is settled visibly", async (t) => {
  const { a, b } = await startFleet(t, ["a", "b"], IN_PROCESS);
  const twin = await new Machine(t, "A", IN_PROCESS).up();
  t.match(await twin.mesh("join", await a.ok("invite")), { stderr: /as the member A-2.*\nThe name A was taken/ });
  t.match(await a.mesh("rename", "A-2", "B"), { code: 1, stderr: /B is taken/ });
  t.match(await a.mesh("rename", "A-2", "Local"), { code: 1, stderr: /always means/ });
  await twin.ok("leave");

  await b.down();
  await a.ok("rename", "local", "same");
  await a.down();
  await (await b.up()).ok("rename", "local", "SAME");
  await a.up();
  const settled = await until("agreement", async () => {
    const [here, there] = [await a.names(), await b.names()];
    return here.join() === there.join() && here;
  });
  t.match(settled.map((name) => name.toLowerCase()).sort(), [/^same$/, /^same-[0-9a-f]{6}$/]);
  t.match((await a.mesh("ls")).stderr, /Two machines claim the name same.*mesh rename/i);
});

t.test("a removal reaches everyone, ends live work, and is told to the removed", async (t) => {
  const { laptop, atlas, stolen, away } = await startFleet(t, ["laptop", "atlas", "stolen", "away"], IN_PROCESS);
  await away.down();
  const command = stolen.start(["exec", "atlas", "echo $$ >pid; exec sleep 300"]);
  const pid = await atlas.pidFrom("pid");

  await laptop.sees("away", { status: "offline" });
  await stolen.ok("job", "start", "laptop", "sleep 300");
  t.match(
    (await laptop.mesh("remove", "--dry-run", "stolen")).stderr,
    /until they hear: away\.\nIts 1 job on this machine/,
  );

  const removal = await laptop.call("DELETE", "/v1/machines/stolen");
  await until("atlas to hear", async () => !(await atlas.names()).includes("stolen"));
  t.match(removal, { removed: [{ name: "stolen" }], notYetTold: [{ name: "away" }] });
  t.match(await command.done, { code: 255, stderr: /removed/ });
  await untilGone(pid);
  await until("stolen to be told", async () =>
    /was removed from its fleet by laptop/.test((await stolen.mesh("ls")).stderr),
  );
  t.match(await stolen.mesh("exec", "atlas", "true"), { code: 255, stderr: /removed.*\n.*mesh leave/ });
  t.match((await laptop.mesh("remove", "stolen")).stderr, /has been removed or renamed/);

  await laptop.down();
  await away.up();
  await until("away to hear from atlas", async () => !(await away.names()).includes("stolen"));

  const { port } = await stolen.json("up");
  const { machineId } = await atlas.admit(stolen);
  t.not(machineId, stolen.id, "it comes back only with a new key");
  t.equal((await stolen.json("up")).port, port, "on the same port");
  t.equal(await stolen.ok("exec", "away", "pwd"), away.home);
});

t.test("those that a removed machine admitted stay, unless asked; later ones never count", async (t) => {
  const { a, b, c, d, e } = await startMachines(t, ["a", "b", "c", "d", "e"], IN_PROCESS);
  for (const [inviter, joiner] of [
    [a, b],
    [b, c],
    [c, d],
  ])
    await inviter.admit(joiner);
  await allConnected([a, b, c, d]);
  t.match(await a.mesh("remove", "--dry-run", "b"), {
    code: 0,
    stderr: /Would remove b from.*\n.*c, d\. They would stay/,
  });
  t.match(await a.json("remove", "--dry-run", "--with-admitted", "b"), {
    dryRun: true,
    removed: { length: 3, ...[{ name: "b" }, { name: "c" }, { name: "d" }] },
    admitted: { length: 0 },
  });
  t.match(await a.mesh("remove", "--dry-run", "a"), { code: 1, stderr: /is this machine/ });
  for (const machine of [a, d]) t.strictSame(await machine.names(), ["a", "b", "c", "d"], "a dry run removes nobody");
  t.notOk((await a.json("audit")).entries.some(({ action }) => action === "remove"));

  await b.down();
  t.match(await a.mesh("remove", "b"), { code: 0, stderr: /It had admitted, itself or through others: c, d\./ });
  t.equal(await c.ok("exec", "a", "pwd"), a.home);
  t.match((await a.json("remove", "c", "--with-admitted")).removed, [{ name: "c" }, { name: "d" }]);

  await Promise.all([a, c, d].map((machine) => machine.down()));
  await (await b.up()).admit(e);
  await a.up();
  t.match(await e.mesh("exec", "a", "true"), { code: 255, stderr: /removed/ });
  t.strictSame(await a.names(), ["a"]);
});

t.test("a dry run leaves temporary trust as it is", async (t) => {
  const { host, guest } = await startMachines(t, ["host", "guest"], IN_PROCESS);
  await guest.ok("trust", await host.ok("code"));
  for (const [machine, other] of [
    [host, "guest"],
    [guest, "host"],
  ])
    t.match(await machine.mesh("remove", "--dry-run", other), {
      code: 0,
      stderr: `Would end the temporary trust with ${other}.`,
    });
  t.equal(await guest.ok("exec", "host", "pwd"), host.home);
  t.match(await host.json("remove", "guest"), { dryRun: false, temporary: true });
  t.equal((await guest.mesh("exec", "host", "pwd")).code, 255);
});
