import { mkdirSync } from "node:fs";
import t from "tap";
import { AGENT, configure, helpersOn } from "../support/agents.js";
import { startFleet } from "../support/machine.js";
import { processesIn } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { inProcess: true });
configure(atlas);
const api = helpersOn(laptop, "atlas");

t.test("the owner sets it up by command, and config.json keeps its comments", async (t) => {
  atlas.write(".mesh/config.json", '{\n  // mine\n  "mdns": "off"\n}\n');
  mkdirSync(atlas.path("work/site"));
  await atlas.ok("agent", "provider", "add", "fake", process.execPath, AGENT, "--banner");
  t.match(await laptop.mesh("agent", "open", "atlas", "fake", "work"), {
    code: 1,
    stderr: /none yet.*\n.*mesh agent allow/,
  });
  t.match(await atlas.mesh("agent", "allow", ".mesh"), { code: 1, stderr: /state folder/ });
  t.match((await atlas.sh("cd work && mesh agent allow . && mesh agent host on")).stdout, /Host mode +allowed/);
  t.match(await atlas.json("agent", "image", "agents:1"), {
    workspaces: [atlas.path("work")],
    host: true,
    image: "agents:1",
  });
  t.match(await atlas.json("agent", "image", "none"), { image: null });
  t.match(atlas.read(".mesh/config.json"), /\/\/ mine\n {2}"mdns": "off",\n {2}"agents"/);
  t.match(
    await laptop.ok("agent", "capabilities", "--provider", "fake", "atlas"),
    /fake +1.2.3 +yes +yes +yes +unverified/,
  );
});

t.test("a helper goes by its name, while no other has it", async (t) => {
  t.teardown(() => api.purge());
  const agent = (command, ...words) => laptop.mesh("agent", command, "atlas", ...words);
  const start = (name) => api.start({ name, nativeTools: "all" });
  const [id, other] = [await start("my docs"), await start("tests")];
  await helpersOn(atlas, "local").start({ name: "my docs", nativeTools: "all" });
  t.teardown(() => helpersOn(atlas, "local").purge());
  t.match(await agent("status", "my docs"), { code: 0, stdout: id }, "another owner's namesake does not count");
  t.match(await agent("send", "my docs", "hi"), { code: 0, stdout: "You said: hi" });
  t.match(await agent("read", "my docs"), { code: 0, stdout: "> hi" });
  await api.begin(id, "wait");
  t.match(await agent("cancel", "my docs"), { code: 0, stderr: /turn-2 was cancelled/ });
  t.match(await agent("close", "my docs", "my"), {
    code: 1,
    stderr: new RegExp(`${id} is closed.*\\n.*no helper my `),
  });
  t.match(await agent("resume", "--tools", "all", "my docs"), { code: 0, stdout: id });

  const namesake = await start("my docs");
  t.match(await agent("close", "tests", "my docs"), {
    code: 1,
    stderr: `2 helpers on atlas are called my docs.\nGive the id of one: ${namesake} (idle), ${id} (idle).`,
  });
  t.match(await api.get(other), { state: "idle" }, "and nothing is closed");
  await agent("close", id);
  t.match(await agent("status", "my docs"), { code: 0, stdout: namesake }, "a name is free again once closed");
  await start(other);
  t.match(await agent("status", other), { stdout: `${other} (tests)` }, "a name cannot pass for an id");
});

t.test("a person opens a helper, gives it work, and closes it", async (t) => {
  const id = await laptop.ok(
    "agent",
    "open",
    "--tools",
    "all",
    "--name",
    "site",
    "--tag",
    "a",
    "atlas",
    "fake",
    "~/work/site",
  );
  t.match(await laptop.mesh("agent", "send", "atlas", id, "tool"), {
    code: 0,
    stdout: /^allow_once\n$/,
    stderr: /tool completed: Write, Write notes.txt/,
  });
  t.equal(
    (await laptop.start(["agent", "send", "atlas", id, "-"], { input: "two\n\x1b[2Jlines" }).done).stdout,
    "You said: two\n\\u001b[2Jlines\n",
  );
  t.match(await laptop.mesh("agent", "send", "atlas", id, "error"), { code: 1, stderr: /overloaded/ });
  t.match(await laptop.json("agent", "send", "atlas", id, "hi"), {
    turn: { status: "completed", text: "You said: hi" },
  });

  const waiting = laptop.start(["agent", "send", "atlas", id, "wait"]);
  await waiting.waitFor(/waiting/);
  waiting.kill("SIGINT");
  t.match(await waiting.done, { code: 130, stderr: /goes on.*mesh agent cancel/ });
  t.match(await laptop.ok("agent", "ls", "--tag", "a", "atlas"), new RegExp(`${id} +site +fake +running +5`));
  t.match(await laptop.mesh("agent", "cancel", "atlas", id), { code: 0, stderr: /turn-5 was cancelled/ });
  t.match(await laptop.ok("agent", "status", "atlas", id), /Tokens +40 in[^]*turn-1 +completed +Write/);
  t.match(
    await laptop.ok("agent", "read", "atlas", id),
    /^\[Opened.*\n> tool\n[^]*\n> hi\nYou said: hi\n[^]*\[turn-5 cancelled\]$/,
  );
  t.match(await laptop.json("agent", "read", "--kinds", "end", "-n", "1", "atlas", id), {
    events: { length: 1 },
    hasMore: true,
  });

  t.match(await laptop.mesh("agent", "close", "atlas"), { code: 2 });
  t.match(await laptop.mesh("agent", "close", "atlas", id), { code: 0, stderr: /is closed/ });
  t.equal(await laptop.ok("agent", "resume", "--tools", "all", "atlas", id), id);
  t.match(await atlas.mesh("agent", "disallow", "work"), { code: 0, stderr: new RegExp(`Closed ${id}`) });
  t.strictSame([(await api.get(id)).state, processesIn(atlas.path("work"))], ["closed", []]);
});
