// Each terminal has a process of its own, so many of them take a while.
import { readFileSync } from "node:fs";
import t from "tap";
import { startFleet } from "../support/machine.js";
import { needsLinux } from "../support/needs.js";
import { descriptorsOf, processesIn, until } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);
const TERMINALS = "/v1/machines/atlas/terminals";
const run = async (command) => (await laptop.call("POST", TERMINALS, { command })).id;

t.test("opening and closing 200 leaks no process or descriptor", needsLinux, async (t) => {
  const { pid } = atlas.daemon;
  const before = descriptorsOf(pid);
  const cycle = async () => laptop.call("DELETE", `${TERMINALS}/${await run("sleep 300 & sleep 300")}`);
  for (let round = 0; round < 50; round++) await Promise.all([cycle(), cycle(), cycle(), cycle()]);
  await until("the descriptors to close", () => descriptorsOf(pid) <= before + 2);
  t.strictSame(processesIn(atlas.home), []);
  t.equal(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim().split(" ").length, 1, "only the pipe maker");
});
