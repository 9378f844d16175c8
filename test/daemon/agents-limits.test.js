import t from "tap";
import { configure, helpersOn } from "../support/agents.js";
import { exactly } from "../support/exactly.js";
import { startFleet } from "../support/machine.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { inProcess: true });
configure(atlas);
const api = helpersOn(laptop, "atlas");
const local = helpersOn(atlas, "local");

t.test("each owner has 10 opens, 30 sends and 240 other calls a minute", async (t) => {
  for (const [limit, call] of [
    [10, ({ refused }) => refused.open({ workspace: "/" })],
    [30, ({ refused }) => refused.send("none", "hello")],
    [240, ({ refused }) => refused.get("none")],
  ]) {
    const errors = [];
    while (errors.length < limit) errors.push(...(await Promise.all(Array.from({ length: 10 }, () => call(api)))));
    t.notOk(errors.some(({ code }) => code === "rate_limited"));
    t.match(await call(api), {
      code: exactly("rate_limited"),
      status: 429,
      message: `${limit} times`,
      suggestion: /in \d+ s/,
    });
    t.not((await call(local)).code, "rate_limited");
  }
});
