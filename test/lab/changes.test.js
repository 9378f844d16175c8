import { cpSync, existsSync, readdirSync } from "node:fs";
import t from "tap";
import { skipIf } from "../support/needs.js";
import { until } from "../support/wait.js";
import { expectRecovery, Lab, needsLab, startSites } from "./lab.js";

t.test("the address changes in mid-stream", needsLab, async (t) => {
  const { lab, a, b } = await startSites(t, "home", "home");
  for (const mover of [a, b]) {
    await a.sees("b", { path: "direct" });
    const echo = a.start(["exec", "b", "cat"]);
    let [sent, count, longestPause, heardAt] = ["", 0, 0];
    const typing = setInterval(() => echo.stdin.write((sent += `${count++}\n`).slice(-`${count - 1}\n`.length)), 10);
    t.teardown(() => clearInterval(typing));
    await echo.waitFor(/^20$/m);
    const address = mover.address;
    lab.roam(mover);
    heardAt = performance.now();
    echo.stdout.on("data", () => {
      longestPause = Math.max(longestPause, performance.now() - heardAt);
      heardAt = performance.now();
    });
    await echo.waitFor(new RegExp(`^${count + 100}$`, "m"));
    await a.sees("b", { path: "direct" });
    clearInterval(typing);
    echo.stdin.end();
    t.not(mover.address, address);
    t.match(await echo.done, { code: 0 });
    t.equal(echo.output(), sent);
    t.comment(`${mover.name} moved, with a pause of ${Math.round(longestPause)} ms`);
  }
});

for (const kind of ["home", "symmetric"]) {
  t.test(`behind ${kind} routers, either daemon or the relay is killed and restarted`, needsLab, async (t) => {
    const { hub, a, b, connected } = await startSites(t, kind, kind);
    for (const victim of [b, a, hub]) {
      await connected();
      await victim.kill();
      await victim.up();
      await expectRecovery(t, a, b);
    }
  });
}

t.test("a clean stop is told apart from a pulled cable", needsLab, async (t) => {
  const { a, b, connected } = await startSites(t, "home", "home");
  await connected();
  await b.ok("down");
  await a.sees("b", { status: "offline", path: null, reachable: false });
  t.match(await a.mesh("doctor", "b"), { code: 1, stdout: /Its daemon was stopped/ });
  await b.up();
  await connected();
  b.on.become("offline");
  t.match(await a.sees("b", { status: "offline" }, 60_000), { lastSeenAt: /^20/ });
  t.match(await a.mesh("doctor", "b"), {
    code: 1,
    stdout: /fail +b +Unreachable, last seen .* off, asleep or without a network/,
  });
});

t.test("on a bare LAN, machines find each other by mDNS after every address has changed", needsLab, async (t) => {
  const lab = new Lab(t);
  const options = { on: lab.lan(), env: { MESH_RELAY: "off", MESH_MDNS: "on" } };
  const [a, b] = await Promise.all([lab.machine("a", options).up(), lab.machine("b", options).up()]);
  await a.admit(b);
  await Promise.all([a.ok("down"), b.ok("down")]);
  for (const machine of [a, b]) lab.roam(machine);
  await Promise.all([a.up(), b.up()]);
  t.match(await a.sees("b", { path: "lan" }), { addresses: [`${b.address}:8781`] });
  t.equal(await a.ok("exec", "b", "pwd"), b.home);

  for (const machine of [a, b]) lab.roam(machine);
  await expectRecovery(t, a, b);

  a.space.nft("table ip quiet { chain out { type filter hook output priority 0; ip daddr 224.0.0.0/4 drop; }; }");
  await a.ok("down");
  t.match(await a.json("up"), { warnings: { length: 0 } }, "no multicast is no error");
  t.equal(await a.ok("exec", "b", "pwd"), b.home);
});

const FAKETIME =
  existsSync("/usr/lib") &&
  readdirSync("/usr/lib")
    .map((name) => `/usr/lib/${name}/faketime/libfaketimeMT.so.1`)
    .find(existsSync);

t.test("clocks a day apart", { ...skipIf(!FAKETIME && "needs libfaketime"), ...needsLab }, async (t) => {
  const lab = new Lab(t);
  const env = { LD_PRELOAD: FAKETIME, FAKETIME: "+1d", FAKETIME_DONT_FAKE_MONOTONIC: "1" };
  const [a, ahead, c] = await Promise.all([
    lab.machine("a").up(),
    lab.machine("ahead", { env }).up(),
    lab.machine("c").up(),
  ]);
  await a.admit(ahead);
  await c.ok("trust", await ahead.ok("code"));
  for (const [from, to] of [
    [a, ahead],
    [ahead, a],
    [c, ahead],
  ])
    t.equal(await from.ok("exec", to.name, "pwd"), to.home);
  t.match(await a.ok("doctor"), /warn +clock .*ahead is 24 hours ahead/);
});

t.test("two running copies of one state folder", needsLab, async (t) => {
  const { lab, hub, a, b, connected } = await startSites(t, "home", "home");
  await connected();
  const copy = lab.machine("copy", { on: lab.router("home") });
  cpSync(b.meshHome, copy.meshHome, { recursive: true });
  await copy.up();
  for (const machine of [hub, copy, b]) {
    await until(`a warning on ${machine.name}`, async () =>
      /identity of b.*mesh leave --copy/.test((await machine.mesh("ls")).stderr),
    );
  }
  t.match(await copy.mesh("leave"), { code: 1, stderr: /would be removed too/ });

  t.not((await copy.json("leave", "--copy")).id, b.id);
  t.equal((await hub.admit(copy)).name, "b-2");
  await expectRecovery(t, a, b);
  t.equal(await a.ok("exec", "b", "pwd"), b.home);
  t.equal(await hub.ok("exec", "b-2", "pwd"), copy.home);
  await until("the warning to clear", async () => (await hub.json("ls")).warnings.length === 0);
});
