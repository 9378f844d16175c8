import { execFileSync } from "node:child_process";
import t from "tap";
import { Machine } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { sitDown } from "../support/tmux.js";
import { isAlive, until, untilGone } from "../support/wait.js";

const box = await new Machine(t, "box").up();
const TERMINALS = "/v1/machines/local/terminals";
const run = async (command, size) => (await box.call("POST", TERMINALS, { command, ...size })).id;
const read = (id, query) => box.call("GET", `${TERMINALS}/${id}/output?${new URLSearchParams(query)}`);
const statuses = async () => (await box.call("GET", TERMINALS)).sessions.map(({ status }) => status).sort();

t.test("the largest terminal answers and closes in a flood of costly sequences", async (t) => {
  const flood = String.raw`yes "$(printf '\033[2000000000S\033[2J\033[999Cx')"`;
  const id = await run(`echo $$ >flood; echo start; ${flood}`, { cols: 1000, rows: 500 });
  t.match((await read(id, { waitFor: "x", timeoutMs: 30_000 })).output, /^start/);
  t.equal((await read(id, { view: "screen", timeoutMs: 0 })).status, "running");
  await box.call("DELETE", `${TERMINALS}/${id}`);
  await untilGone(await box.pidFrom("flood"));
});

t.test("a damaged record is listed, explained and can be closed", async (t) => {
  const whole = await run("sleep 300");
  const id = await run("echo $$ >damaged; exec sleep 300");
  const pid = await box.pidFrom("damaged");
  const path = `.mesh/terminals/${id}/terminal.json`;
  for (const text of [JSON.stringify({ ...JSON.parse(box.read(path)), createdAt: 1e99 }), "", "{", "{}", "7"]) {
    box.write(path, text);
    t.strictSame(await statuses(), ["running", "unknown"]);
  }
  t.equal((await box.error("GET", `${TERMINALS}/${id}/output`)).code, "state_damaged");
  for (const each of [id, whole]) await box.call("DELETE", `${TERMINALS}/${each}`);
  t.notOk(isAlive(pid));
});

t.test("with no descriptors left a terminal is neither gone nor tidied away", needs("prlimit"), async (t) => {
  const id = await run("sleep 300");

  const module = new URL("../../dist/daemon/features/terminals/server/terminals.js", import.meta.url);
  const script = `
    import { openSync } from "node:fs";
    import { Terminals } from "${module}";
    const terminals = new Terminals(process.argv[1]);
    const codeOf = (action) => { try { action(); } catch (error) { return error.code; } };
    console.log("");
    codeOf(() => { for (;;) openSync("/dev/null"); });
    console.log(codeOf(() => terminals.find("${id}", { note() {} })), codeOf(() => terminals.forgetOld()));`;
  const args = ["--nofile=512", process.execPath, "--input-type=module", "-e", script, box.path(".mesh")];
  t.equal(execFileSync("prlimit", args, { encoding: "utf8" }).trim(), "cap_reached cap_reached");
  t.strictSame(await statuses(), ["running"]);
  await box.call("DELETE", `${TERMINALS}/${id}`);
});

t.test("modes are off after a detach and back after an attach", needs("tmux"), async (t) => {
  const seat = await sitDown(t, box);
  const flags = "insert keypad keypad_cursor mouse_all mouse_sgr mouse_utf8 origin wrap cursor".split(" ");
  const format = `${flags.map((flag) => `#{${flag}_flag}`).join("")} #{alternate_on} #{scroll_region_upper} #{pane_title}`;
  const state = async () => (await seat.tmux("display", "-p", format)).trim();
  const before = await state();
  const on = "111111100 1 2 mine";
  const kitty = () => box.read("shown")?.match(/\[[<>]\d*u/g) ?? [];
  box.write("modes", "\x1b[>1u\x1b[?1049h\x1b[>3u\x1b[4h\x1b=\x1b[?1;1003;1005;1006h\x1b[?7;25l\x1b[3;9r\x1b[?6h");
  await seat.tmux("pipe-pane", `cat >${box.path("shown")}`);
  await seat.enter(String.raw`mesh exec -t local 'cat modes; printf "\033]2;mine\007"; sleep 300'`);
  await until("the modes to be on", async () => (await state()) === on);
  await seat.type("\r~.");
  const [, id] = await seat.shows(/mesh terminal attach (\S+)/);
  t.equal(await state(), before);
  await until("the keyboard to be restored", () => kitty().join("") === "[>1u[>3u[<u[<u");

  await seat.enter(`mesh terminal attach ${id}`);
  await until("the modes to be back", async () => (await state()) === on);
  await box.call("DELETE", `${TERMINALS}/${id}`);
  await until("the modes to be off", async () => (await state()) === before);
  await until(
    "the keyboard to be set and restored",
    () => kitty().slice(-4).join("") === "[>1u[>3u[<u[<u" && kitty().length > 4,
  );
});
