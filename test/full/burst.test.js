// A link carries 1,024 requests at once.
import t from "tap";
import { startFleet } from "../support/machine.js";

const { laptop } = await startFleet(t, ["laptop", "atlas"]);

t.test("a burst of more short commands than a link has streams is queued", async (t) => {
  const results = await Promise.all(Array.from({ length: 1200 }, () => laptop.exec("atlas", "true")));
  t.strictSame(new Set(results.map(({ exitCode }) => exitCode)), new Set([0]));
});
