import { once } from "node:events";
import { PassThrough } from "node:stream";
import t from "tap";
import { PrefixedLines } from "../../dist/cli/exec/prefixed-lines.js";
import { SharedInput } from "../../dist/cli/exec/shared-input.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS, override } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";

override(t, { reach: 100 });
const { a, b, c, gone } = await startFleet(t, ["a", "b", "c", "gone"], IN_PROCESS);
await gone.down();
await a.sees("gone", { status: "offline" });
await a.ok("tag", "b,c", "gpu");
const sorted = (text) => text.trimEnd().split("\n").sort();

t.test("every machine runs at once, gets the input, and has whole lines", async (t) => {
  // Each writes half a line, and waits until the other has too.
  const meet = `printf half; touch ~/here; until [ -e ${b.path("here")} -a -e ${c.path("here")} ]; do sleep 0.01; done`;
  const result = await a.sh(`echo input | mesh exec @gpu '${meet}; echo -whole; cat; printf last; echo oops >&2'`);
  const lines = ["b", "c"].flatMap((name) => [`${name}: half-whole`, `${name}: input`, `${name}: last`]);
  t.strictSame(sorted(result.stdout), lines);
  t.strictSame(sorted(result.stderr), ["Succeeded on 2 of 2 machines.", "b: oops", "c: oops"]);
  t.equal(result.code, 0);
});

t.test("a failure and an offline machine are named", async (t) => {
  b.write("bad", "");
  const failed = await a.mesh("exec", "a,b", "test ! -e bad || exit 3");
  t.match(failed, { code: 3, stderr: /b: The command exited with 3.\nSucceeded on 1 of 2 machines; failed on b.\n$/ });

  const { code, stdout } = await a.mesh("exec", "--json", "c,gone", "echo hi");
  t.equal(code, 255);
  t.match(JSON.parse(stdout).results, [
    { machine: "c", status: "exited", exitCode: 0, stdout: "hi\n" },
    { machine: "gone", error: { code: exactly("machine_offline") } },
  ]);
  t.match(await a.mesh("exec", "b,typo", "touch ran"), { code: 255, stderr: /"typo"/ });
  t.throws(() => b.read("ran"), "a slip in a name runs nothing");
});

t.test("status and job ls", async (t) => {
  t.match(await a.mesh("status", "@all"), { code: 1, stdout: /^c +online.*\ngone +offline$/m, stderr: /on gone\.$/m });
  const { jobId } = await a.call("POST", "/v1/machines/c/jobs", { command: "true" });
  t.match(await a.ok("job", "ls", "@gpu"), new RegExp(`^MACHINE.*\nc +${jobId}`));
});

t.test("terminal ls", async (t) => {
  const { id } = await a.call("POST", "/v1/machines/c/terminals", { command: "cat" });
  t.match(await a.json("terminal", "ls", "@gpu"), { sessions: [{ id }] });
  t.strictSame(await a.json("terminal", "ls", "b,gone"), { sessions: [], unreachable: ["gone"] });
  await a.call("DELETE", `/v1/machines/c/terminals/${id}`);
});

t.test("a slip is answered in the words that were typed", async (t) => {
  t.match(await a.mesh("shell", "-s", "my dev", "b"), { code: 255, stderr: /^mesh: -s: must be/ });
  t.match(await a.mesh("add", "me@host:2222"), { code: 2, stderr: /--ssh 'ssh -p 2222'/ });
  t.match(await a.mesh("sync", "b:logs/*", "logs"), { code: 1, stderr: /expands no wildcard/ });
  t.match(await a.mesh("ls", "@gpu"), { code: 1, stderr: /mesh status @gpu/ });
});

t.test("cp to a group, which may hold the source itself", async (t) => {
  a.write("one", "1");
  a.write("two/three", "3");
  const { code, stdout, stderr } = await a.sh("mesh cp -r --json one two @all:");
  t.match(JSON.parse(stdout).results, [
    { machine: "a", status: "done", files: 0 },
    { machine: "b", status: "done", files: 2 },
    { machine: "c", status: "done", files: 2 },
    { machine: "gone", error: { code: exactly("machine_offline") } },
  ]);
  t.strictSame([code, b.read("one"), c.read("two/three")], [1, "1", "3"]);
  t.match(stderr, /Succeeded on 3 of 4 machines; failed on gone/);
  t.match(await a.sh("mesh mv one b,c:"), { code: 2, stderr: /one destination/ });
});

t.test("cp -v lists what it writes", async (t) => {
  a.write("tree/new é", "1");
  a.write("tree/old", "2");
  b.write("tree/old", "other");
  const { stdout } = await a.sh("ln -s old tree/link && mesh cp -av tree b,:");
  t.strictSame(sorted(stdout), [
    `b: create     ${b.path("tree/link")}`,
    `b: create     ${b.path("tree/new é")}`,
    `b: update     ${b.path("tree/old")}`,
  ]);
  t.match(await a.sh("mesh cp -av tree b:"), { code: 0, stdout: /^$/ }, "and not what is unchanged");
  t.equal((await a.sh("mesh mv -v tree/old c:")).stdout, `create     ${c.path("old")}\n`);
});

t.test("fleet_run", async (t) => {
  const { tool, client } = await startBridge(t, a);
  const { results } = await tool("fleet_run", { machines: "@gpu,gone", command: "seq 10000" });
  t.match(results, [
    { machine: "b", exitCode: 0, stdout: /^1\n[^]*10000\n$/, truncated: true },
    { machine: "c", exitCode: 0 },
    { machine: "gone", error: { code: exactly("machine_offline"), message: /gone is offline/ } },
  ]);
  const { description, inputSchema } = (await client.listTools()).tools.find(({ name }) => name === "fleet_run");
  t.ok(description.length + JSON.stringify(inputSchema).length < 900);
});

t.test("lines keep their bytes, except on a terminal", async (t) => {
  const piped = new PrefixedLines("m", false);
  const output = Buffer.concat([piped.add(Buffer.of(0xc3)), piped.add(Buffer.of(0xa9, 0xff, 10, 10)), piped.end()]);
  t.equal(output.toString("latin1"), "m: \xc3\xa9\xff\nm: \n");
  t.equal(piped.add(Buffer.alloc(2 ** 20 + 1, "x")).length, 2 ** 20 + 5, "a line with no end is not held for ever");
  const shown = new PrefixedLines("m", true).add(Buffer.from("10%\r\x1b[31m100%\x1b[0m\tdone\x1b[A\r\n"));
  t.equal(shown.toString(), "m: 100%\tdone\\u001b[A\n");
});

t.test("a large input does not wait for a machine whose turn has not come", async (t) => {
  const source = new PassThrough();
  const shared = new SharedInput(source, ["first", "later"]);
  let bytes = 0;
  const first = shared.take("first").on("data", (chunk) => (bytes += chunk.length));
  const chunk = Buffer.alloc(2 ** 20);
  for (let count = 0; count < 20; count++) source.write(chunk);
  source.end();
  await once(first, "end");
  t.equal(bytes, 20 * 2 ** 20);
  t.throws(() => shared.take("later"), { code: exactly("too_large") });
});
