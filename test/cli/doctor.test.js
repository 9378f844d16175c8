import { chmodSync } from "node:fs";
import { fileURLToPath } from "node:url";
import t from "tap";
import { CLI, Machine, startFleet } from "../support/machine.js";
import { needsRoot } from "../support/needs.js";

const HEALTHCHECK = fileURLToPath(new URL("../../scripts/healthcheck.mjs", import.meta.url));
const health = async (machine, ...args) => (await machine.spawn([process.execPath, HEALTHCHECK, ...args]).done).code;

t.test("a healthy fleet, then a stopped machine", async (t) => {
  const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);
  const { ok, checks, machines } = await laptop.json("doctor");
  t.ok(ok);
  t.strictSame(
    checks.map(({ name }) => name),
    ["daemon", "state folder", "ports", "mdns", "relay", "public address", "udp", "clock", "ssh"],
  );
  t.match(machines, [{ name: "atlas", status: "ok", path: "lan" }]);
  t.equal(await health(laptop, "atlas"), 0);

  await atlas.ok("down");
  t.match(await laptop.mesh("doctor", "atlas"), { code: 1, stdout: /Its daemon was stopped.\n +Run mesh up on atlas/ });
  t.strictSame([await health(laptop), await health(laptop, "atlas"), await health(atlas)], [0, 1, 1]);

  chmodSync(atlas.path(".mesh/identity.key"), 0o644);
  t.match(await atlas.mesh("doctor"), {
    code: 1,
    stdout: /fail +daemon .*not running[^]*fail +state folder .*\n.*chmod 600/,
  });
});

t.test("a sandbox is not mistaken for a missing daemon", needsRoot("unshare"), async (t) => {
  const box = await new Machine(t, "box").up();
  const { code, stdout } = await box.spawn(["unshare", "--net", process.execPath, CLI, "doctor"]).done;
  t.equal(code, 1);
  t.match(stdout, /daemon is running, but the connection to it was refused.*\n.*sandbox/);
});
