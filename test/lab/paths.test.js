import t from "tap";
import { needsRoot } from "../support/needs.js";
import { Lab, needsLab, startHub, startSites } from "./lab.js";

async function expectCommand(t, from, to) {
  t.equal(await from.ok("exec", to.name, "pwd"), to.home, `${from.name} drives ${to.name}`);
}

async function expectPipe(t, from, to, bytes) {
  const { stdout } = await from.sh(
    `head -c ${bytes} /dev/urandom >data; sha256sum <data; mesh exec ${to.name} sha256sum <data`,
  );
  t.match(stdout, /^([0-9a-f]{64}) {2}-\n\1 {2}-\n$/, `${bytes} bytes arrive whole`);
}

t.test("home, home: direct, and no longer in need of the relay", needsLab, async (t) => {
  const { hub, a, b } = await startSites(t, "home", "home");
  await a.sees("b", { path: "direct" });
  t.match(await a.ok("doctor"), /ok +public address +198\.51\.100\.\d+:8781[^]*ok +b +Path: direct/);
  await hub.ok("down");
  await expectCommand(t, a, b);
  await expectCommand(t, b, a);
  t.match(await a.mesh("doctor"), {
    code: 1,
    stdout: /fail +relay .*cannot be reached[^]*hub .*Its daemon was stopped/,
  });
});

for (const [kindA, kindB, reason] of [
  ["home", "symmetric", /Its router changes ports/],
  ["symmetric", "symmetric", /This machine's router changes ports/],
  ["noudp", "home", /UDP seems to be blocked/],
]) {
  t.test(`${kindA}, ${kindB}: the first command goes over the relay`, needsLab, async (t) => {
    const { a, b } = await startSites(t, kindA, kindB);
    await expectCommand(t, a, b);
    await expectPipe(t, b, a, 2_000_000);
    t.match(await a.sees("b"), { path: "relay", rttMs: Number });
    t.match(await a.ok("doctor", "b"), reason);
  });
}

t.test("behind one router with no hairpin: lan", needsLab, async (t) => {
  const lab = new Lab(t);
  const on = lab.router("home");
  const [hub, a, b] = await Promise.all([startHub(lab), lab.machine("a", { on }).up(), lab.machine("b", { on }).up()]);
  await hub.admit(a);
  await hub.admit(b);
  await a.sees("b", { path: "lan" });
  await expectCommand(t, a, b);
});

t.test("one side public, with no relay at all: direct, both ways", needsLab, async (t) => {
  const lab = new Lab(t);
  const [vps, a] = await Promise.all([lab.machine("vps").up(), lab.machine("a", { on: lab.router("symmetric") }).up()]);
  await vps.admit(a);
  await Promise.all([a.sees("vps", { path: "direct" }), vps.sees("a", { path: "direct" })]);
  await expectCommand(t, vps, a);
});

t.test("IPv6 only: direct", needsLab, async (t) => {
  const lab = new Lab(t);
  const [a, b] = await Promise.all(["a", "b"].map((name) => lab.machine(name, { ipv6Only: true }).up()));
  await a.admit(b);
  t.match(await a.sees("b", { path: "direct" }), { addresses: [/^\[2001:db8:/] });
  await expectCommand(t, a, b);
});

t.test("a path that silently drops packets over 1,280 bytes", needsLab, async (t) => {
  const { a, b } = await startSites(t, "narrow", "home", { env: { MESH_LANE: "off" } });
  await a.sees("b", { path: "direct" });
  await expectPipe(t, a, b, 20_000_000);
});

t.test("5% loss", needsLab, async (t) => {
  const { a, b, connected } = await startSites(t, "lossy", "home");
  await connected();
  for (let i = 0; i < 5; i++) await expectCommand(t, a, b);
  await expectPipe(t, a, b, 1_000_000);
});

t.test("a 100 ms round trip", needsRoot("nft", "vde_switch", "wirefilter"), async (t) => {
  const lab = new Lab(t);
  const on = lab.router("home");
  await lab.delay(on, 50);
  const [hub, a, b] = await Promise.all([
    startHub(lab),
    lab.machine("a", { on }).up(),
    lab.machine("b", { on: lab.router("home") }).up(),
  ]);
  await hub.admit(b);
  await b.admit(a);
  await expectCommand(t, a, b);
  await expectPipe(t, a, b, 2_000_000);
  t.ok((await a.sees("b")).rttMs >= 100);
});

t.test("a connection code between two NATed machines goes through the relay", needsLab, async (t) => {
  const lab = new Lab(t);
  const hub = await startHub(lab);
  const behindNat = (name, env) => lab.machine(name, { on: lab.router("symmetric"), env }).up();
  const [a, friend, outsider] = await Promise.all([
    behindNat("a"),
    behindNat("friend", { MESH_RELAY: hub.relayUrl }),
    behindNat("outsider"),
  ]);
  await hub.admit(a);

  await a.ok("trust", await friend.ok("code"));
  await expectCommand(t, a, friend);
  await a.sees("friend", { path: "relay", temporary: true });
  await friend.kill();
  await friend.up();
  await a.sees("friend", { status: "online" });

  await outsider.ok("trust", await a.ok("code"));
  await expectCommand(t, outsider, a);
  t.match(
    await outsider.json("relay", "status"),
    { relays: { length: 0 }, usesPublicRelays: false },
    "the relay is for that peer alone",
  );
});

t.test("a worker's relay, and a second one, serve once a member says so", needsLab, async (t) => {
  const lab = new Lab(t);
  const behindNat = (name) => lab.machine(name, { on: lab.router("symmetric") }).up();
  const [first, vps, a, b] = await Promise.all([
    startHub(lab),
    lab.machine("vps").up(),
    behindNat("a"),
    behindNat("b"),
  ]);
  for (const [machine, role] of [[vps, "worker"], [a], [b]]) await first.admit(machine, role);

  t.match((await vps.json("relay", "enable", "--url", `http://${vps.address}:8782`)).warnings, [/mesh relay use vps/]);
  t.equal((await a.json("relay", "status")).relays.length, 1);
  await a.sees("vps");
  t.equal((await a.json("relay", "use", "vps")).relays.length, 2);
  t.match((await first.json("relay", "disable")).relays, [{ machine: "vps" }]);
  await Promise.all([first.ok("down"), a.ok("down"), b.ok("down")]);
  await Promise.all([a.up(), b.up()]);
  await a.sees("b", { path: "relay" });
  await expectCommand(t, a, b);
});
