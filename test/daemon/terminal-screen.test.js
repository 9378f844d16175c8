// The screen, the text view and the redraw, each compared with tmux on the same output.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import t from "tap";
import { TerminalModes } from "../../dist/daemon/features/terminals/modes.js";
import { plainText } from "../../dist/daemon/base/terminal-text/plain-text.js";
import { Screen } from "../../dist/daemon/features/terminals/server/screen.js";
import { needs } from "../support/needs.js";
import { SEED, setting } from "../support/seed.js";
import { until } from "../support/wait.js";

const SIZE = { cols: 20, rows: 8 };
const SAMPLES = { seed: SEED, numRuns: setting("MESH_TEST_SCREENS", 8) };
const withTmux = needs("tmux");
const trimmed = (text) => text.replace(/ +$/gm, "").trimEnd();

function screenOf(output, size = SIZE) {
  const screen = new Screen(size, () => {});
  screen.write(Buffer.from(output), () => {});
  return screen;
}

/** What tmux shows for each output: its rows, its lines with wrapped rows joined, and its cursor. */
async function inTmux(t, outputs) {
  const folder = t.testdir();
  const tmux = (...args) =>
    execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", "socket", ...args], {
      cwd: folder,
      encoding: "utf8",
      env: { PATH: process.env.PATH, LANG: "C.UTF-8", SHELL: "/bin/sh" },
    });
  try {
    for (const [index, output] of outputs.entries()) {
      writeFileSync(join(folder, `${index}`), `${output}\x1b]2;shown\x07`);
      const size = ["-x", `${SIZE.cols}`, "-y", `${SIZE.rows}`];
      tmux("new-session", "-d", "-s", `s${index}`, ...size, `stty -opost -echo; exec cat ${index} -`);
    }
    await until("tmux to show it all", () => /^(shown\n)+$/.test(tmux("list-panes", "-a", "-F", "#{pane_title}")));
    return outputs.map((_, index) => {
      const pane = ["-p", "-t", `=s${index}:`];
      const place = ["display", ...pane, "=#{cursor_y}=#{cursor_x}=", ";"];
      const shown = tmux("capture-pane", ...pane, ";", ...place, "capture-pane", "-J", "-S", "-", ...pane);
      const [rows, row, column, lines] = shown.split("=");
      return { output: trimmed(rows), cursor: { row: +row, column: +column }, lines: trimmed(lines.slice(1)) };
    });
  } finally {
    tmux("kill-server");
  }
}

const csi = (finals, most) =>
  fc.tuple(fc.integer({ min: 1, max: most }), fc.constantFrom(...finals)).map(([n, final]) => `\x1b[${n}${final}`);
const some = (part, maxLength) => fc.array(part, { maxLength, size: "max" }).map((parts) => parts.join(""));
const narrow = fc.constantFrom("a", "bc", "def", "é", "e\u0301", "o\x1b[1m\u0308", "x\u200b", "\x1b[0m", "\x1b[31m");
const wide = fc.constantFrom("日", "本", "🚀", "🥲", "한", "か\u3099", "Ａ");
// tmux leaves half of a wide character behind when a move or an erasure splits one, so these keep to even columns.
const pairs = fc.oneof(wide, fc.constantFrom("ab", "e\u0301é", "\b\b", "\r", "\x1b[2D", "\x1b[5G", "\x1b[K"));
const pairEdits = fc.constantFrom("\x1b[2P", "\x1b[2X", "\x1b[2@", "\x1b[2C");
const edits = fc.oneof(csi("CDGPX@", 3), fc.constantFrom("\b", "\r", "\x1b[K", "\x1b[1K", "\x1b[2K"));
const line = fc.oneof(
  some(fc.oneof(narrow, wide), 24),
  some(fc.oneof(pairs, pairs, pairEdits), 8),
  some(fc.oneof(narrow, edits), 6),
);
const lines = some(
  line.map((text) => `${text}\r\n`),
  6,
);
const jump = fc
  .tuple(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 8 }))
  .map(([y, x]) => `\x1b[${y};${x}H`);
const wholeScreen = fc.oneof(
  csi("ABST", 4),
  csi("LM", 3).map((sequence) => `\r${sequence}`),
  fc.constantFrom("\x1b[J", "\x1b[1J", "\x1b[2J", "\x1bM", "\r\n", "\t", "\x1b[Z", "z\x1b[3b"),
);
const step = fc.tuple(jump, fc.oneof(wholeScreen, edits, narrow), some(narrow, 14)).map((parts) => parts.join(""));
const drawings = fc.tuple(fc.constantFrom("", "\x1b[?1049h"), some(step, 8)).map((parts) => parts.join(""));

async function compareScreens(t, outputs) {
  const screens = outputs.map((output) => screenOf(output));
  const redraws = await Promise.all(screens.map(async (screen) => (await screen.redraw()).drawing));
  const shown = await inTmux(t, [...outputs, ...redraws]);
  for (const [index, screen] of screens.entries()) {
    const name = JSON.stringify(outputs[index]);
    const { output, cursor } = await screen.text();
    const expected = [shown[index].output, shown[index].cursor];
    const redrawn = shown[outputs.length + index];
    t.strictSame([trimmed(output), cursor], expected, `the screen of ${name}`);
    t.strictSame([redrawn.output, redrawn.cursor], expected, `the redraw of ${name}`);
  }
  return shown;
}

t.test("lines of wide, combining and edited text", withTmux, async (t) => {
  const outputs = ["🚀ab\x1b[4GZ", "keep日本\b\b\b\b\x1b[K", "\u0301a", ...fc.sample(lines, SAMPLES)];
  const shown = await compareScreens(t, outputs);
  for (const [index, output] of outputs.entries())
    t.equal(trimmed(plainText("", output, SIZE.cols)), shown[index].lines, `the text of ${JSON.stringify(output)}`);
});

t.test("drawing all over the screen", withTmux, async (t) => {
  const full = "x".repeat(SIZE.cols);
  const edges = [
    `${full}\bZ`,
    `${full}\x1b[2DZ`,
    `${full}y\b\bZ`,
    "a\x1b[99;99H\x1b[1Jb",
    "\x1b[2;5r\x1b[?6h\x1b[2;3Hx",
  ];
  await compareScreens(t, [...edges, ...fc.sample(drawings, SAMPLES)]);
});

t.test("wide characters and tabs in the text view", async (t) => {
  for (const [output, expected] of [
    ["keep日本\b\b\x1b[K", "keep日"],
    ["keep日本\b\b  \b\b\b\b  \b\b", "keep"],
    ["日本\x1b[2Gx", " x本"],
    ["👩‍💻ab\x1b[4GZ", "👩‍💻aZ"],
    ["日\tb", "日\tb"],
    ["a\tb\x1b[4GZ", "a  Z\tb"],
    [`${"1".repeat(20)}\t2`, `${"1".repeat(20)}\t2`],
  ]) {
    t.equal(plainText("", output, SIZE.cols), expected, JSON.stringify(output));
  }
});

t.test("no count, string or run of marks is endless", async (t) => {
  const finals = [..."STLM@PXbIZABCDEFGade`", " @", " A", "'}", "'~"];
  const endless = [
    ...finals.map((final) => `x\x1b[2000000000${final}`),
    `\x1b]4;${"1;red;".repeat(200_000)}\x07`,
    `\x1bP$q${"m".repeat(1_000_000)}\x1b\\`,
    "\x1b]8;;a\x07\x1b]8;;\x07".repeat(20_000),
    "\x1b[99;99H\x1b[?1J",
  ];
  for (const output of endless) {
    const screen = screenOf(`${output}${"\r\n".repeat(300)}\x1b[mend`);
    await screen.caughtUp();
    t.match((await screen.text()).output, /end$/, JSON.stringify(output.slice(0, 20)));
    t.match(plainText("", `${output}\r\nend`, SIZE.cols), /end$/);
  }
  const marks = `e${"\u0301\x1b[m".repeat(50_000)}!`;
  const kept = `e${"\u0301".repeat(31)}!`;
  const screen = screenOf(marks);
  await screen.caughtUp();
  t.equal((await screen.text()).output, kept);
  t.equal(plainText("", marks, SIZE.cols), kept);
});

t.test("what tmux does not report is also switched off, and on again", async (t) => {
  for (const [on, off] of [
    ["\x1b[>4;2m", "\x1b[>4m"],
    ["\x1b[=5u", "\x1b[=0u"],
    ["\x1b[?1004h\x1b[?2004h", "\x1b[?1004l\x1b[?2004l"],
    ["\x1b[5 q", "\x1b[0 q"],
    ["\x1b]12;red\x07\x1b]4;1;blue\x07", "\x1b]112\x07\x1b]104;1\x07"],
    ["\x1b)0\x0e", "\x1b)B\x0f"],
  ]) {
    const modes = new TerminalModes();
    for (const byte of Buffer.from(on)) modes.feed(Buffer.of(byte));
    t.equal(modes.off(), off);
    t.ok((await screenOf(on).redraw()).drawing.includes(on), JSON.stringify(on));
  }
});
