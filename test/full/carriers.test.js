// The carriers that need no lab. Relays and punched lanes meet the same contract in lab/carriers.test.js.
import t from "tap";
import { meetsContract } from "../support/carrier-contract.js";
import { IN_PROCESS } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";

for (const [carrier, names, options, hasLane] of [
  ["local", ["a"], IN_PROCESS, false],
  ["memory", ["a", "b"], IN_PROCESS, false],
  ["QUIC", ["a", "b"], { env: { MESH_LANE: "off" } }, false],
  ["lane", ["a", "b"], {}, true],
]) {
  t.test(carrier, async (t) => meetsContract(t, { ...(await startFleet(t, names, options)), hasLane }));
}
