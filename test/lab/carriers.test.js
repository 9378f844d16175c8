// The carriers that need the lab. The others meet the same contract in full/carriers.test.js.
import { once } from "node:events";
import { connect as dial, createServer } from "node:net";
import { connect } from "node:tls";
import t from "tap";
import { Identity } from "../../dist/certs/identity.js";
import { selfSignedCertificate } from "../../dist/certs/x509.js";
import { secure } from "../../dist/daemon/net/bulk/secure.js";
import { meetsContract } from "../support/carrier-contract.js";
import { startFleet } from "../support/machine.js";
import { until } from "../support/wait.js";
import { needsLab, startSites } from "./lab.js";

const NO_LANE = { env: { MESH_LANE: "off" } };
const CARRIERS = {
  relay: [needsLab, async (t) => ({ ...(await startSites(t, "symmetric", "symmetric", NO_LANE)), hasLane: false })],
  "a lane through the relay": [
    needsLab,
    async (t) => ({ ...(await startSites(t, "symmetric", "symmetric")), hasLane: true }),
  ],
  "a punched lane": [needsLab, async (t) => ({ ...(await startSites(t, "home", "home")), hasLane: true })],
};

for (const [carrier, [options, start]] of Object.entries(CARRIERS)) {
  t.test(carrier, options, async (t) => {
    const { a, b, hasLane } = await start(t);
    if (carrier === "a punched lane") await a.sees("b", { path: "direct" });
    await meetsContract(t, { a, b, hasLane });
  });
}

t.test("a pipe that began on a lane survives a change of address", needsLab, async (t) => {
  const { lab, a, b } = await startSites(t, "home", "home");
  await a.sees("b", { path: "direct" });
  const source = "for i in $(seq 150); do head -c 100000 /dev/urandom; sleep 0.02; done";
  const pipe = a.sh(`${source} | tee sent | mesh exec b 'tee there' >back; sha1sum <sent; sha1sum <back; wc -c <back`);
  await until(
    "a lane",
    () => a.space.run("ss", "-Htn", "dst", b.on.publicAddress).includes("ESTAB") && b.read("there").length > 1_000_000,
  );
  lab.roam(a);
  t.match((await pipe).stdout, /^(\w{40}) {2}-\n\1 {2}-\n15000000\n$/);
});

t.test("an unknown key gets nowhere on the lane's port", async (t) => {
  const { a } = await startFleet(t, ["a"]);
  const stranger = Identity.generate();
  const credentials = { key: stranger.toPem(), cert: selfSignedCertificate(stranger), rejectUnauthorized: false };
  await t.rejects(
    once(connect({ host: "127.0.0.1", port: (await a.json("up")).port, ...credentials }), "secureConnect"),
  );

  // Someone on the path could copy the token, and is then stopped by the key.
  const server = createServer().listen(0, "127.0.0.1");
  t.teardown(() => server.close());
  await once(server, "listening");
  const [self, signal] = [Identity.generate(), AbortSignal.timeout(20_000)];
  const client = secure(dial(server.address().port, "127.0.0.1"), "client", stranger, self.id, signal);
  await t.rejects(secure((await once(server, "connection"))[0], "server", self, a.id, signal), /wrong key/);
  (await client).destroy();
});
