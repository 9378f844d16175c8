// Reaching these caps takes some twenty provider processes.
import t from "tap";
import { helpersOn, NO_RATES, startPair } from "../support/agents.js";
import { exactly } from "../support/exactly.js";
import { processesIn } from "../support/wait.js";

const { laptop, atlas } = await startPair(t, { ...NO_RATES, keptPerOwner: 2 });
const api = helpersOn(laptop, "atlas");
const local = helpersOn(atlas, "local");

t.test("4 live helpers an owner, and 16 a machine", async (t) => {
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
