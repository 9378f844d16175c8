import t from "tap";
import { History } from "../../dist/daemon/features/terminals/server/history.js";
import { plainText } from "../../dist/daemon/base/terminal-text/plain-text.js";
import { exactly } from "../support/exactly.js";
import { Machine, startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { isAlive, timed, until, untilGone } from "../support/wait.js";

const { laptop, desk, atlas } = await startFleet(t, ["laptop", "desk", "atlas"]);
atlas.write(".bash_profile", "PS1='atlas$ '");
const { tool, failure } = await startBridge(t, laptop);
const TERMINALS = "/v1/machines/atlas/terminals";
const run = async (command) => (await laptop.call("POST", TERMINALS, { command })).id;
const read = (session_id, input) => tool("terminal_read", { session_id, timeout_ms: 20_000, ...input });
const hostOf = (id) => JSON.parse(atlas.read(`.mesh/terminals/${id}/terminal.json`)).host.pid;

t.test("plain text", async (t) => {
  for (const [before, output, expected] of [
    ["", "\x1b[1;31mred\x1b[0m\x1b]0;title\x07\x1b(B é😀\r\n", "red é😀\n"],
    ["", "10%\r50%\r100%\r\ndone", "100%\ndone"],
    ["", "a long line\r\x1b[Kshort\r\n", "short\n"],
    ["", "abx\b \bc\r\n", "abc\n"],
    ["", "a\tb\r\n", "a\tb\n"],
    ["", "one 1%\r\ntwo 1%\r\n\x1b[2Aone 9%\r\ntwo 9%\r\n", "one 9%\ntwo 9%\n"],
    ["", "kept\r\n\x1b[H\x1b[2Jafter", "kept\nafter"],
    ["$ ", "ls\r\n", "ls\n"],
    ["50%", "\r60%", "60%"],
    ["$ ", "123456789012345678 \r9 wraps\r\n", "1234567890123456789 wraps\n"],
  ]) {
    t.equal(plainText(before, output, 20), expected, JSON.stringify(output));
  }
});

t.test("history is never cut inside a character or an escape sequence", async (t) => {
  const history = new History();
  const cuts = [];
  for (const byte of Buffer.from("a\x1b[31mé\x1b]0;x\x1b\\b")) {
    history.append(Buffer.of(byte));
    cuts.push(history.settled);
  }
  t.strictSame([...new Set(cuts)], [1, 6, 8, 15, 16]);
  t.strictSame(
    [3, 7, 14].map((at) => history.cutBefore(at)),
    [1, 6, 8],
  );
});

t.test("an agent's session", async (t) => {
  atlas.write("work/file", "");
  const { id } = await tool("terminal_open", { machine_id: "atlas", cwd: "~/work", cols: 90, rows: 20, title: "mine" });
  const write = (data) => tool("terminal_write", { session_id: id, data });
  const prompt = await read(id, { wait_for: "atlas$ " });

  await write("pwd; stty size; sleep 1; echo do$((1+1))ne");
  const typed = await read(id, { after: prompt.lastSequence });
  t.match(typed, { output: /^pwd.*ne$/, returnedBecause: "quiet" }, "no newline is added");
  await write("\n");
  const result = await read(id, { after: typed.lastSequence, wait_for: "^do\\dne\\n.*\\$ $" });
  t.match(result, {
    output: new RegExp(`^\n${atlas.home}/work\n20 90\ndo2ne\natlas\\$ $`),
    returnedBecause: "matched",
    status: "running",
  });
  t.strictSame(
    await read(id, { after: typed.lastSequence, wait_for: "do2ne" }),
    result,
    "reading twice gives the same",
  );
  const [ms, nothing] = await timed(() => tool("terminal_read", { session_id: id, after: result.lastSequence }));
  t.match(nothing, {
    output: /^$/,
    events: { length: 0 },
    lastSequence: result.lastSequence,
    returnedBecause: "timeout",
  });
  t.ok(ms >= 1500);

  await tool("terminal_resize", { session_id: id, cols: 60, rows: 10 });
  await write("clear; stty size; printf '\\e[5;10H\\e[1mhere'\n");
  t.match((await read(id, { view: "screen", wait_for: "hereatlas" })).output, /^10 60\n\n\n\n {9}hereatlas/);
  t.ok((await read(id, { view: "raw", after: result.lastSequence })).output.includes("\x1b[1mhere"));

  await atlas.kill();
  await atlas.up();
  const other = await startBridge(t, laptop, { generation: "v1" });
  await other.tool("terminal_write", { session_id: id, data: "exit 9\n" });
  const last = await read(id, { wait_for: "never printed" });
  t.match(last, { status: "exited", exitCode: 9, returnedBecause: "exited" });
  t.match(last.events.at(-1), { type: "exit", exitCode: 9, sequence: last.lastSequence });
  t.match(await failure("terminal_write", { session_id: id, data: "x" }), /^ERROR terminal_ended/);

  const screen = await read(id, { view: "screen" });
  await untilGone(hostOf(id));
  t.strictSame(await read(id, { wait_for: "never printed" }), last, "it can still be read once its process has gone");
  t.strictSame(await read(id, { view: "screen" }), screen);
  await tool("terminal_close", { session_id: id });
  t.match(await failure("terminal_read", { session_id: id }), /^ERROR not_found/);
});

t.test("an escape code split between reads never shows", async (t) => {
  const id = await run(String.raw`stty -echo; printf 'one\e[3'; read; printf '1mtwo\xc3'; read; printf '\xa9'`);
  const outputs = [];
  for (let after = 0; outputs.length < 3;) {
    const reading = await read(id, { after });
    outputs.push(reading.output);
    after = reading.lastSequence;
    if (outputs.length < 3) await tool("terminal_write", { session_id: id, data: "\n" });
  }
  t.strictSame(outputs, ["one", "two", "é"]);
});

t.test("no pattern stalls anything", async (t) => {
  const id = await run(`echo ${"a".repeat(60)}!; sleep 300`);
  t.match(
    await failure("terminal_read", { session_id: id, wait_for: "(a+)+$", timeout_ms: 20_000 }),
    /too long to try/,
  );
  t.match(await read(id, { wait_for: "([", timeout_ms: 50 }), { output: /aaa!/ });
  await tool("terminal_close", { session_id: id });
});

t.test("with nobody reading it runs on; the gap is reported and the end is whole", async (t) => {
  const id = await run("seq 600000; touch finished");
  await until("the program to finish", () => atlas.read("finished") === "");
  await read(id, { wait_for: "never printed" });
  let [page, text] = [await read(id), ""];
  t.match(page, { hasMore: true, events: [{ type: "gap", bytes: Number }, { type: "output" }] });
  for (; page.events.length > 0; page = await read(id, { after: page.lastSequence })) {
    text += page.output;
    if (page.output.length > 16_384) t.fail("a page is too long");
  }
  const numbers = text.split("\n").slice(1, -1).map(Number);
  t.ok(numbers.length > 130_000 && numbers.every((number, index) => number === 600_001 - numbers.length + index));
});

t.test("whose terminals are listed, and what ends them", async (t) => {
  for (const { id } of (await laptop.call("GET", TERMINALS)).sessions)
    await laptop.call("DELETE", `${TERMINALS}/${id}`);
  const titles = async (all) => (await tool("terminal_list", { all })).sessions.map(({ title }) => title).sort();
  await tool("terminal_open", { machine_id: "desk", title: "agent here" });
  const person = await laptop.call("POST", TERMINALS, { kind: "person", title: "person" });
  await desk.call("POST", TERMINALS, { command: "echo $$ >desks; exec sleep 300" });
  t.strictSame(await titles(false), ["agent here"]);
  t.strictSame(await titles(true), ["agent here", "echo", "person"]);

  const guest = await new Machine(t, "guest").up();
  await guest.call("POST", "/v1/trust", { code: (await atlas.call("POST", "/v1/codes", {})).code });
  await guest.call("POST", TERMINALS, { title: "guest's", command: "trap '' HUP; echo $$ >guests; sleep 300" });
  t.match((await guest.call("GET", TERMINALS)).sessions, { length: 1, 0: { title: "guest's" } });
  t.match(await guest.error("GET", `${TERMINALS}/${person.id}/output`), { code: exactly("not_found") });
  t.match(await guest.error("DELETE", `${TERMINALS}/${person.id}`), { code: exactly("not_found") });

  const [guests, desks] = [await atlas.pidFrom("guests"), await atlas.pidFrom("desks")];
  await atlas.call("DELETE", "/v1/machines/guest");
  await untilGone(guests);
  t.ok(isAlive(desks));
  await atlas.ok("down");
  await laptop.call("DELETE", "/v1/machines/desk");
  await atlas.up();
  await untilGone(desks);

  process.kill(hostOf(person.id), "SIGKILL");
  await until("it to be unknown", async () => (await laptop.call("GET", TERMINALS)).sessions[0].status === "unknown");
  t.match(await failure("terminal_read", { session_id: person.id }), /vanished/);
  await tool("terminal_close", { session_id: person.id });
});
