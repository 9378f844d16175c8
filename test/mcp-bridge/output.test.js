import { readdirSync } from "node:fs";
import t from "tap";
import { SAVED_OUTPUTS } from "../../dist/daemon/features/exec/server/saved-outputs.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS, override } from "../support/in-process.js";
import { Machine, startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
const guest = await new Machine(t, "guest", IN_PROCESS).up();
await guest.call("POST", "/v1/trust", { code: (await atlas.call("POST", "/v1/codes", { allow: ["exec"] })).code });
const { client, tool, failure } = await startBridge(t, laptop, { flags: ["--view", "text"] });

const there = "/v1/machines/atlas";
const run = (command, more) => tool("run_command", { machine_id: "atlas", command, ...more });
const logs = (job_id, more) => tool("job_logs", { machine_id: "atlas", job_id, ...more });
const content = async (id, more) => (await logs(id, more)).content;
const lines = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => `${from + index}\n`).join("");

t.test("the text view comes before the cut, and a call can still ask for raw", async (t) => {
  const bar = `seq -f '\\033[32m%g\\033[0m' 100000 | tr '\\n' '\\r' | sed 's/\\\\033/\\x1b/g'; printf '\\ndone\\n'`;
  const text = await run(bar);
  t.strictSame([text.stdout, text.truncated, text.outputId], ["100000\ndone\n", false, undefined]);
  t.equal((await run("printf '\\e[1ma\\rb'", { view: "raw" })).stdout, "\x1b[1ma\rb");
  t.match(await run("printf 'a\\377'"), { stdout: exactly("a\ufffd"), stdoutInvalidUtf8: true });
});

t.test("what a cut leaves out can be searched and paged", async (t) => {
  const result = await run("seq 10000; printf '\\e[31merror[E1]\\e[0m: bad\\n'; seq 10001 20000; exit 2", {});
  const { outputId, stdout, stdoutOmittedBytes } = result;
  t.match(result, { exitCode: 2, truncated: true, note: /job_logs/, stdout: /^1\n2\n[^]*\n19999\n20000\n$/ });
  const whole = `${lines(1, 10_000)}error[E1]: bad\n${lines(10_001, 20_000)}`;
  const [start, end] = stdout.split(/\n\[\.\.\. \d+ bytes left out \.\.\.\]\n/);
  t.ok(stdout.length < 5500 && start.length + stdoutOmittedBytes + end.length === whole.length);

  t.match(await logs(outputId, { grep: "error[E1]: b" }), { exitCode: 2, content: /^error\[E1\]: bad\n$/ });
  t.equal(await content(outputId, { grep: "(?i)^ERROR", context_lines: 1 }), "10000\nerror[E1]: bad\n10001\n");
  t.equal(await content(outputId, { grep: "^(5|9)$", context_lines: 1 }), "4\n5\n6\n--\n8\n9\n10\n");
  t.equal(await content(outputId, { grep: "bad", view: "raw" }), "\x1b[31merror[E1]\x1b[0m: bad\n");
  t.equal(await content(outputId, { grep: "000$", tail_lines: 2 }), "19000\n20000\n");
  t.equal(await content(outputId, { grep: "nothing(" }), "");
  for (const view of ["text", "raw"]) t.equal(await content(outputId, { tail_lines: 2, view }), "19999\n20000\n");
  for (const query of [{}, { grep: "." }]) {
    let text = "";
    for (let page = { nextOffsetBytes: 0, hasMore: true }; page.hasMore; text += page.content)
      page = await logs(outputId, { ...query, offset_bytes: page.nextOffsetBytes });
    t.ok(text === whole, `pages with ${JSON.stringify(query)}`);
  }
});

t.test("a saved output is its caller's alone, outlasts a restart, and is bounded in time and number", async (t) => {
  const save = async (machine) => (await machine.exec("atlas", "seq 1000", { maxOutputBytes: 256 })).outputId;
  const statusOf = async (machine, id) => (await machine.api("GET", `${there}/outputs/${id}`)).status;
  const [ours, theirs] = [await save(laptop), await save(guest)];
  await atlas.down();
  await atlas.up();
  await Promise.all([laptop.sees("atlas"), guest.sees("atlas")]);
  t.equal((await guest.call("GET", `${there}/outputs/${theirs}`)).content, lines(1, 1000));
  const others = [statusOf(guest, ours), statusOf(laptop, theirs), statusOf(atlas, ours), statusOf(laptop, ours)];
  t.strictSame(await Promise.all(others), [404, 404, 404, 200]);

  override(t, { maxCount: 3 }, SAVED_OUTPUTS);
  const newest = [await save(laptop), await save(laptop)];
  t.strictSame(readdirSync(atlas.path(".mesh/outputs")).sort(), [theirs, ...newest].sort());
  SAVED_OUTPUTS.keepMs = -1;
  t.teardown(() => (SAVED_OUTPUTS.keepMs = 3_600_000));
  t.equal(await statusOf(guest, theirs), 404);
});

t.test("a job is found by name, and waited on for a line", async (t) => {
  const command = "printf 'load'; until [ -e go ]; do sleep .05; done; printf 'ed\\n'; seq 20000; exec sleep 300";
  const { jobId } = await tool("job_start", { machine_id: "atlas", name: "server", command });
  t.match(await logs("server", { wait_for: "load" }), { jobId, matched: true, content: exactly("load") });
  t.match(await logs("server", { wait_for: "loaded", wait_sec: 0.1 }), { matched: false, status: "running" });
  const waiting = logs("server", { wait_for: "^20000$" });
  atlas.write("go", "");
  t.match(await waiting, { matched: true, matchedLine: "20000", content: /\n20000\n$/ });
  t.match(await logs("server", { wait_for: "loaded" }), { content: /^loaded\n1\n/, hasMore: true });
  t.match(await tool("job_status", { machine_id: "atlas", job_id: "server", include_command: true }), { command });
  const never = logs("server", { wait_for: "never" });
  await tool("job_cancel", { machine_id: "atlas", job_id: "server" });
  t.match(await never, { matched: false, status: "cancelled" });
  t.match(await failure("job_logs", { machine_id: "atlas", job_id: "sever" }), /not_found: .*"sever".*\n.*job_list/);
});

t.test("a pattern that would run for ever is refused, and the daemon answers meanwhile", async (t) => {
  const { outputId } = await run(`yes ${"a".repeat(60)}! | head -1000`);
  let isRefused = false;
  const refusal = failure("job_logs", { machine_id: "atlas", job_id: outputId, grep: "(a+)+$" });
  void refusal.then(() => (isRefused = true));
  await run("sleep .3");
  t.notOk(isRefused);
  t.match(await refusal, /^ERROR invalid_argument: The pattern takes too long/);
});

t.test("a time-out says how to run longer, and a command that runs as a job has the same view", async (t) => {
  t.match(await run("sleep 30", { timeout_sec: 0.1 }), { status: "timed_out", note: /timeout_sec.*job_start/ });
  const command = "echo $PYTHONUNBUFFERED; printf 'a\\rb\\n'; seq 20000";
  const { stdout, outputId } = await run(command, { timeout_sec: 60 });
  t.match(stdout, /^1\nb\n1\n2\n[^]*left out[^]*\n20000\n$/);
  t.equal(await content(outputId, { grep: "^9999$" }), "9999\n");
});

t.test("one write is one line of a REPL, and matches neither the old prompt nor the echo", async (t) => {
  const { id: session_id } = await tool("terminal_open", {
    machine_id: "atlas",
    command: "sleep .2; PS1='ok> ' bash --norc",
  });
  const write = (data, wait_for, more) => tool("terminal_write", { session_id, data, wait_for, ...more });
  const answers = async (data, waitFor, output) =>
    t.match(await write(data, waitFor), { returnedBecause: "matched", output }, JSON.stringify(data.slice(0, 40)));

  await answers("sleep .3; echo $((6*7))\n", "ok> ", /^sleep .*\n42\nok> $/);
  await answers("\n", "ok>", /^\nok> $/);
  await answers("sleep .3; echo DONE\n", "DONE\nok> ", /\nDONE\n/);
  t.match(await write("read -s word # never\n", "never", { timeout_ms: 300 }), { returnedBecause: "timeout" });
  await answers("secret\necho ${#word}\nsleep .3; echo last\n", "last\nok> ", /\n6\n[^]*\nlast\nok> $/);
  await answers(`echo ${"x".repeat(5000)} | wc -c\n`, "ok> ", /\n5001\nok> $/);

  await answers("echo reading; wc -c\n", "reading", /reading\n/);
  const refusal = /^ERROR too_large: .*4,095 bytes, and this line has 4,096. None/;
  t.match(await failure("terminal_write", { session_id, data: `a\n${"x".repeat(4096)}\n` }), refusal);
  await write("x".repeat(4000));
  t.match(await failure("terminal_write", { session_id, data: `${"x".repeat(96)}\n` }), refusal, "in two writes");
  await answers(`${"x".repeat(95)}\n\x04`, "ok> ", /\n4096\nok> $/);

  await answers("rm -rf precious; printf '\\e[A\\e[2K\\e]0;x\\a'; echo\n", "ok> ", /ok> $/);
  await tool("terminal_close", { session_id });
  const { entries } = await atlas.call("GET", "/v1/audit?client=mcp:test&limit=1000");
  const ways = entries.filter(({ action }) => /^terminal.(open|close)$/.test(action)).map((e) => e.detail.transcript);
  t.strictSame(ways, Array(2).fill(`mesh terminal log ${session_id}`));
  const transcript = await atlas.ok(...ways[0].split(" ").slice(1));
  t.match(transcript, /^ok> rm -rf precious/m, "the owner can read it afterwards, even a line that was erased");
  t.ok(!transcript.includes("secret") && !transcript.includes("\x1b"));
});

t.test("the list of tools is small, and has no keyword that Gemini refuses", async (t) => {
  const listed = JSON.stringify((await client.listTools()).tools);
  t.ok(listed.length < 32_000, `${listed.length} characters`);
  t.notMatch(listed, /"(propertyNames|exclusiveM(in|ax)imum|const|\$ref|\$schema)":/);
});
