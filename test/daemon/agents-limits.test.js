import t from "tap";
import { helpersOn, NO_RATES, startPair, upWith } from "../support/agents.js";
import { exactly } from "../support/exactly.js";
import { processesIn } from "../support/wait.js";

const { laptop, atlas } = await startPair(t);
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

t.test("4 live helpers an owner, and 16 a machine", async (t) => {
  await atlas.ok("down");
  await upWith(atlas, { ...NO_RATES, keptPerOwner: 2 });
  await laptop.sees("atlas");
  const race = await Promise.allSettled([1, 2, 3, 4, 5].map(() => api.start()));
  t.match(
    race.filter(({ status }) => status === "rejected"),
    { length: 1, 0: { reason: { message: /cap_reached.*4 live/ } } },
  );
  for (let round = 0; round < 3; round++) {
    await api.close({ all: true, detach: true });
    await Promise.all([1, 2, 3, 4].map(() => api.start()));
  }
  t.match(await local.refused.open(), {
    code: exactly("cap_reached"),
    message: /^16 helpers/,
    suggestion: /Close one/,
  });
  const [{ sessionId }] = (await local.list("includeOrphaned=true")).sessions;
  t.match(await api.refused.open({ resumeSession: sessionId }), { code: exactly("cap_reached") }, "reclaiming counts");
  t.match(await local.open({ resumeSession: sessionId }), { state: "idle" });

  t.equal((await api.close({ all: true })).sessions.length, 4, "all leaves orphans be");
  const orphans = (await api.list("includeOrphaned=true&state=idle")).sessions;
  await api.close({ sessionIds: orphans.map((orphan) => orphan.sessionId) });
  t.equal(processesIn(atlas.path("work")).length, 1);
  await local.start();
  t.equal((await api.list("includeOrphaned=true")).sessions.length, 2, "old records give way");
});
