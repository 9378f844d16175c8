import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";
import t from "tap";
import { helpersOn, NO_RATES, startPair, upWith } from "../support/agents.js";
import { exactly } from "../support/exactly.js";
import { Machine } from "../support/machine.js";
import { isAlive, processesIn, until } from "../support/wait.js";

const { laptop, atlas } = await startPair(t, NO_RATES);
const api = helpersOn(laptop, "atlas");
const work = atlas.path("work");
const folderOf = (id) => atlas.path(".mesh/agents/helpers", id);
const noneLeft = () => until("every provider to end", () => processesIn(work).length === 0);

t.afterEach(() => api.purge());

t.test("a caller's helpers end with its right to them", async (t) => {
  const guest = await new Machine(t, "guest").up();
  const asGuest = helpersOn(guest, "atlas");
  const orphan = await api.start();
  await api.close({ all: true, detach: true });
  const code = await atlas.call("POST", "/v1/codes", { idleSec: 2 });
  await guest.call("POST", "/v1/trust", { code: code.code });
  await asGuest.start();
  t.equal((await asGuest.list("includeOrphaned=true")).sessions.length, 1);
  t.match(
    await asGuest.refused.open({ resumeSession: orphan }),
    { code: exactly("not_found") },
    "a guest gets no one's orphan",
  );
  await until("the lapsed guest's helper to end", () => processesIn(work).length === 1);

  for (const [change, undo] of [
    [{ capabilities: ["exec"] }, { capabilities: ["agents"] }],
    [{ blocked: true }, { blocked: false }],
  ]) {
    const id = await api.start();
    await api.begin(id, "wait");
    await atlas.call("PATCH", "/v1/access/laptop", change);
    await noneLeft();
    await atlas.call("PATCH", "/v1/access/laptop", undo);
    await api.reaches(id, "closed");
    t.match((await api.read(id)).events.at(-1), { text: /lost the right/ });
  }
});

t.test("and with its removal", async (t) => {
  const old = await new Machine(t, "old").up();
  await atlas.admit(old);
  await helpersOn(old, "atlas").start();
  await atlas.call("DELETE", "/v1/machines/old");
  t.ok(await noneLeft());
});

t.test("after a kill, providers are reaped, the turn reads as interrupted, and it resumes", async (t) => {
  const id = await api.start({ name: "survivor" });
  await api.ask(id, "first");
  await api.begin(id, "hang");
  const follower = laptop.start(["agent", "read", "-f", "--turn", "turn-2", "atlas", id]);
  await follower.waitFor(/hanging/);
  await atlas.kill();
  t.equal(processesIn(work).length, 3);
  appendFileSync(`${folderOf(id)}/events.1`, '{"sequence":99,"kind":"mess');
  const bystander = spawn("sleep", ["300"], { detached: true });
  t.teardown(() => bystander.kill());
  atlas.write(
    ".mesh/agents/processes/old.json",
    JSON.stringify({ run: "old", leader: { pid: bystander.pid, stamp: "an earlier process" } }),
  );

  await upWith(atlas, NO_RATES);
  await noneLeft();
  t.ok(isAlive(bystander.pid), "a pid's next owner is left alone");
  t.match(await follower.done, {
    code: 0,
    stdout: /^> hang\nhanging\n\[turn-2 interrupted: .*\]\n$/,
    stderr: /Lost contact/,
  });
  t.match(await api.get(id), {
    state: "interrupted",
    turn: { status: "interrupted", error: { code: exactly("turn_interrupted") } },
  });
  t.match(await api.open({ resumeSession: id }), { name: "survivor", state: "idle" });
  t.match(await api.ask(id, "recall"), { turnId: "turn-3", text: /first;hang;$/ });
  const { events } = await api.read(id);
  t.ok(
    events.every(({ sequence }, index) => sequence === index + 1),
    "the torn line cost nothing else",
  );
  t.strictSame(
    events.filter(({ kind }) => kind === "end").map(({ status }) => status),
    ["completed", "interrupted", "completed"],
  );

  await api.begin(id, "hang");
  await atlas.ok("down");
  t.strictSame(processesIn(work), [], "mesh down leaves none");
  await upWith(atlas, { ...NO_RATES, startMs: 300 });
  await laptop.sees("atlas");
  t.match((await api.get(id)).turn, { status: "interrupted", error: { message: /was stopped/ } });
  t.match(await api.refused.open({ provider: "mute" }), {
    code: exactly("provider_unavailable"),
    message: /not ready within/,
  });
  t.strictSame(processesIn(work), []);
});
