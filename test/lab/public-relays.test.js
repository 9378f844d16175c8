// The default setting, `auto`, and relays that are not mesh's own.
import { fileURLToPath } from "node:url";
import t from "tap";
import { until } from "../support/wait.js";
import { expectRecovery, Lab, needsLab } from "./lab.js";

t.jobs = 2;

const STAND_IN = fileURLToPath(new URL("stand-in-relay.js", import.meta.url));
const PORTS = [3341, 3342, 3343, 3344];

async function startStandIn(lab, env) {
  const host = lab.machine("service", { env });
  host.program = host.spawn([process.execPath, STAND_IN, ...PORTS.map(String)]);
  await host.program.waitFor(/up/);
  host.urls = PORTS.map((port) => `http://${host.address}:${port}/`);
  /** The relays that have passed more than a ping to this machine's router. */
  host.relaysOf = ({ on }) => {
    const lines = host.space.run("ss", "-HOtni", "state", "established", "dst", on.publicAddress).split("\n");
    return PORTS.filter((port) =>
      lines.some((line) => line.includes(`:${port} `) && /data_segs_in:([3-9]|\d\d)/.test(line)),
    );
  };
  host.moveNear = ({ on }, index) => host.program.stdin.write(`${on.publicAddress} ${PORTS[index]}\n`);
  return host;
}

t.test("on auto, machines find each other whatever happens to the fleet's relay", needsLab, async (t) => {
  const lab = new Lab(t);
  const service = await startStandIn(lab);
  const timeouts = { relayFallback: 500, longestRedial: 2500, publicRelaySearch: 3500 };
  const env = {
    MESH_RELAY: "auto",
    MESH_TEST_PUBLIC_RELAYS: service.urls.join(),
    MESH_TEST_TIMEOUTS: JSON.stringify(timeouts),
  };
  // No UDP gets through, so two machines meet only at a relay.
  const [hub, desk, laptop] = ["hub", "desk", "laptop"].map((name, index) => {
    const machine = lab.machine(name, { on: lab.router("noudp"), env });
    service.moveNear(machine, index);
    return machine;
  });
  hub.on.forward(8782, hub.address);
  // The router has no hairpin.
  hub.space.ip(`addr add ${hub.on.publicAddress}/32 dev lo`);
  const relayUrl = `http://${hub.on.publicAddress}:8782/`;
  await Promise.all([hub, desk, laptop].map((machine) => machine.up()));
  await hub.admit(desk);
  await hub.admit(laptop);
  await desk.sees("laptop");
  t.match(await desk.ok("doctor"), /ok +relay +Using the public relay/);
  const relayStatus = (machine) => machine.json("relay", "status");
  const leavePublic = (...machines) =>
    until("the public relays to be left", () => machines.every((one) => service.relaysOf(one).length === 0), 60_000);

  t.comment("The laptop misses `relay enable`, and wakes near another public relay.");
  await laptop.down();
  await hub.ok("relay", "enable", "--url", relayUrl);
  await until("the desk to move", async () => !(await relayStatus(desk)).usesPublicRelays);
  service.moveNear(laptop, 3);
  await laptop.up();
  await expectRecovery(t, desk, laptop);
  await until("the laptop to move", async () => !(await relayStatus(laptop)).usesPublicRelays);
  await leavePublic(hub, desk, laptop);

  t.comment("The relay's host dies, and returns.");
  await hub.kill();
  await until("the desk to fall back", async () => (await relayStatus(desk)).usesPublicRelays);
  await expectRecovery(t, desk, laptop);
  t.match(await desk.mesh("doctor"), { stdout: /fail +relay .*cannot be reached.*public relay .* is used meanwhile/ });
  await hub.up();
  await leavePublic(desk, laptop);
  await expectRecovery(t, desk, laptop);

  t.comment("The laptop misses `relay disable`.");
  await laptop.down();
  await hub.ok("relay", "disable");
  await laptop.up();
  await expectRecovery(t, laptop, desk);
  await until("the laptop to hear of it", async () => (await relayStatus(laptop)).relays.length === 0);
});

t.test("a stock relay is given its token, and asked for this machine's address", needsLab, async (t) => {
  const lab = new Lab(t);
  const stock = await startStandIn(lab, { TOKEN: "sesame" });
  const [a, b, outsider] = await Promise.all(
    [["a", "sesame"], ["b", "sesame"], ["outsider"]].map(([name, MESH_RELAY_TOKEN]) =>
      lab.machine(name, { on: lab.router("symmetric"), env: { MESH_RELAY: stock.urls[0], MESH_RELAY_TOKEN } }).up(),
    ),
  );
  await stock.program.waitFor(new RegExp(`QUIC from ${a.on.publicAddress}\n`));
  await until("a to be connected", async () => /ok +relay/.test((await a.mesh("doctor")).stdout));
  await a.admit(b);
  t.match(await outsider.mesh("doctor"), { stdout: /warn +relay .*not connected.*\n.*MESH_RELAY_TOKEN/ });

  const copy = await a.sh("head -c 5M /dev/urandom >data && mesh cp data b:");
  t.match(copy, { code: 0, stderr: /b has no TCP lane.*only a fleet's own relay.*mesh relay enable/ });
});
