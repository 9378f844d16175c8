import { existsSync, readdirSync, statSync } from "node:fs";
import t from "tap";
import { must, startFleet } from "../support/machine.js";
import { until } from "../support/wait.js";

// Without lanes it is slow enough to interrupt.
const { a, b } = await startFleet(t, ["a", "b"], { env: { MESH_LANE: "off" } });
await must(b, "mkdir into && mkdir -m 750 into/four");

for (const [title, name, flags, dest, arrived, expected] of [
  ["into a folder, keeps its folders' modes", "one", [], "into", "into/one", "770 775"],
  ["to a new name, keeps them though it may replace nothing", "two", ["-n"], "renamed", "renamed", "770 775"],
  ["into a folder, keeps them though it may replace nothing", "three", ["-n"], "into", "into/three", "770 775"],
  ["into a namesake, leaves that one's mode alone", "four", ["-n"], "into", "into/four", "750 775"],
]) {
  t.test(`a resumed move ${title}`, async (t) => {
    await must(a, `mkdir -m 770 ${name} && mkdir -m 775 ${name}/in && head -c 6000000 /dev/urandom >${name}/in/data`);
    const modes = () =>
      [arrived, `${arrived}/in`].map((path) => (statSync(b.path(path)).mode & 0o7777).toString(8)).join(" ");
    const move = a.start(["mv", ...flags, name, `b:${dest}`]);
    await until("part of it", () =>
      readdirSync(b.path(arrived, "in")).some((file) => file.startsWith(".mesh-partial")),
    );
    await b.kill();
    t.equal(modes(), "750 755", "meanwhile nobody else may write in them");
    await b.up();
    t.match(await move.done, { code: 0 });
    t.strictSame([modes(), readdirSync(b.path(arrived, "in")), existsSync(a.path(name))], [expected, ["data"], false]);
  });
}

t.test("a finished folder is not taken for an unfinished one", async (t) => {
  await must(b, "chmod 700 into/three");
  await must(a, "mkdir -m 777 three && touch three/more && mesh mv -n three b:into");
  t.equal(statSync(b.path("into/three")).mode & 0o777, 0o700);
});
