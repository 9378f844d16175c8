import { mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import t from "tap";
import { helpersOn, NO_RATES, startPair } from "../support/agents.js";
import { exactly } from "../support/exactly.js";
import { memoryOf, processesIn } from "../support/wait.js";

const LIMITS = { ...NO_RATES, cancelGraceMs: 200, minIdleSecs: 1, storedBytes: 1024 * 1024 };
const { laptop, atlas } = await startPair(t, LIMITS);
const api = helpersOn(laptop, "atlas");
const work = atlas.path("work");
const folderOf = (id) => atlas.path(".mesh/agents/helpers", id);

t.afterEach(() => api.purge());

t.test("a folder that cannot be used is named", async (t) => {
  atlas.write(".mesh/agents", "not a folder");
  t.match(await api.refused.open(), { code: exactly("data_dir_unavailable"), status: 507, suggestion: /\w/ });
  t.match(await api.refused.list(), { code: exactly("data_dir_unavailable") });
  rmSync(atlas.path(".mesh/agents"));
});

t.test("a provider that cannot start says why, and leaves nothing", async (t) => {
  for (const [provider, expected] of [
    ["nobody", { suggestion: /Choose from claude, codex, gemini, fake/ }],
    ["codex", { message: /not installed/ }],
    ["broken", { message: /exited with 1, saying: cannot find its settings/ }],
    ["signed-out", { suggestion: /sign in/ }],
  ]) {
    t.match(await api.refused.open({ provider, nativeTools: "all" }), {
      code: exactly("provider_unavailable"),
      ...expected,
    });
  }
  t.strictSame([(await api.list()).sessions, processesIn(work)], [[], []]);
});

t.test("a provider that misbehaves ends its turn with the cause, and leaves no process", async (t) => {
  const before = memoryOf(atlas.daemon.pid);
  const faults = [
    ["crash", /exited with 3, saying: out of cheese/],
    ["junk Segmentation fault", /printed junk.*Segmentation fault/],
    ['junk {"jsonrpc":"2.0","id":99,"result":{}}', /printed junk/],
    ["flood text", /over 4.0 MiB of events/],
    ["flood line", /a line of over 8 MiB/],
    ["flood notices", /flooded its output/],
    ["flood blanks", /flooded its output/],
    ["flood stderr", /flooded its error output/],
  ];
  const ids = {};
  const suffer = async ([text, message]) => {
    const id = (ids[text] = await api.start());
    t.match(await api.ask(id, text), { status: "failed", error: { code: exactly("provider_failed"), message } }, text);
  };
  for (const batch of [faults.slice(0, 4), faults.slice(4)]) await Promise.all(batch.map(suffer));
  t.strictSame(processesIn(work), []);
  t.ok(memoryOf(atlas.daemon.pid) - before < 150, "memory is bounded");

  const page = await api.read(ids["flood text"]);
  t.ok(page.droppedEvents > 0 && page.events[0].sequence === page.droppedEvents + 1);
  t.ok(readdirSync(folderOf(ids["flood text"])).length <= 9, "the oldest events gave way");
  t.match(await api.get(ids.crash), { state: "failed", turn: { text: "last words" } });
  t.match(await api.refused.send(ids.crash, "hello"), { code: exactly("provider_unavailable"), suggestion: /resume/i });
  await api.open({ resumeSession: ids.crash });
  t.match(await api.ask(ids.crash, "recall"), { status: "completed", text: /crash;/ });
});

t.test("one that hangs is ended by force", async (t) => {
  const [cancelled, late] = await Promise.all([api.start(), api.start()]);
  await api.begin(cancelled, "hang");
  const [reply, turn] = await Promise.all([api.cancel(cancelled), api.ask(late, "hang", { timeoutMs: 100 })]);
  t.match(reply, { state: "failed", turn: { status: "cancelled", forced: true, text: "hanging" } });
  t.match(turn, { status: "timed_out", forced: true, error: { code: exactly("turn_timed_out") } });
  t.strictSame(processesIn(work), []);
});

t.test("what cannot be stored is not run", async (t) => {
  const id = await api.start();
  mkdirSync(`${folderOf(id)}/helper.json.draft`);
  t.match(await api.refused.send(id, "lost"), { code: exactly("persist_failed"), status: 507 });
  rmSync(`${folderOf(id)}/helper.json.draft`, { recursive: true });
  t.match(await api.ask(id, "recall"), { turnId: "turn-1", text: /recalls $/ });

  await api.begin(id, "wait");
  renameSync(folderOf(id), atlas.path("moved"));
  await api.cancel(id);
  await api.reaches(id, "failed");
  t.match((await api.get(id)).turn, { status: "failed", error: { code: exactly("persist_failed") } });
  t.strictSame(processesIn(work), []);
});

t.test("an orphan is closed once it is idle, and only then", async (t) => {
  const [busy, owned, idle] = await Promise.all([1, 2, 3].map(() => api.start({ idleTimeoutSecs: 1 })));
  await api.begin(busy, "wait");
  await api.close({ sessionIds: [busy, idle], detach: true });
  await api.reaches(idle, "closed");
  t.match((await api.read(idle)).events.at(-1), { text: /idle for 1 second/ });
  t.strictSame([(await api.get(busy)).state, (await api.get(owned)).state], ["running", "idle"]);
});
