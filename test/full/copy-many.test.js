// A tree of many files, between daemons whose memory is measured.
import { readdirSync } from "node:fs";
import t from "tap";
import { must, startFleet } from "../support/machine.js";
import { memoryOf } from "../support/wait.js";

const FILES = Number(process.env.MESH_TEST_FILES ?? 20_000);
t.test(`${FILES} small files fit in flat memory`, async (t) => {
  const { a, b } = await startFleet(t, ["a", "b"]);
  await must(a, `mkdir many && cd many && seq ${FILES} | split -l 1 -a 5`);
  t.equal((await a.json("cp", "-r", "many", "b:")).files, FILES);
  t.equal(readdirSync(b.path("many")).length, FILES);
  for (const { daemon } of [a, b]) t.ok(memoryOf(daemon.pid, "VmHWM") < 200, `${memoryOf(daemon.pid, "VmHWM")} MB`);
});
