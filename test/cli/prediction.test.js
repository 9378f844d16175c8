import { deepStrictEqual } from "node:assert";
import fc from "fast-check";
import t from "tap";
import { LocalEcho } from "../../dist/cli/terminal/prediction/local-echo.js";
import { coreOf } from "../../dist/daemon/features/terminals/emulator.js";
import { INPUT_CONFIRM_MS } from "../../dist/daemon/features/terminals/frames.js";
import { Typist } from "../support/typist.js";

const [LEFT, RIGHT, BACKSPACE] = ["\x1b[D", "\x1b[C", "\x7f"];
const [EDITOR_ON, EDITOR_OFF, FULL_SCREEN] = ["\x1b[?2004h", "\x1b[?2004l", "\x1b[?1049h"];

const echoed = (before, key = "l") => new Typist().output(before).type(key).output(key);

t.test("typing, backspace and cursor moves show at once, marked until they are confirmed", async (t) => {
  const typist = new Typist().output("$ ").type("e", "c");
  t.equal(typist.row, "$ |", "nothing before the first echo");
  t.equal(typist.output("e").row, "$ e[c]|");
  t.equal(typist.type("o", "é", BACKSPACE, LEFT, "h", RIGHT, RIGHT).row, "$ e[cho]|");
  t.equal(typist.output("co").row, "$ ec[h]o|");
  t.equal(typist.output("é\b\x1b[K\bho\b\x1b[C").received().row, "$ echo|");
  t.equal(typist.type(...BACKSPACE.repeat(6)).row, "$ |", "the prompt stays");
  t.equal(typist.received().overdue().row, "$ echo|", "a guess that gets no answer is taken back");
  t.equal(typist.type("x").row, "$ echo|", "and so is the trust");
});

t.test("it follows the programs that people type into", async (t) => {
  t.equal(echoed(`${EDITOR_ON}~/src λ `).type("s").row, "~/src λ l[s]|", "any prompt of a line editor");
  t.equal(echoed(FULL_SCREEN).type("s").row, "l[s]|", "an editor");
  const ruler = echoed(FULL_SCREEN).type("a", "b").output("a\x1b[6;50H1,3").output("\x1b[1;3H");
  t.equal(ruler.row, "la[b]|", "whose cursor goes away and comes back");
  t.match(echoed("$ \x1b[20Gright\x1b[3G").type("s").row, /^\$ l\[s\]\| {15}right$/, "a right-hand prompt stays put");
  const steady = echoed("$ ").type("s", "\r", "p", "w").output("s\r\nfile\r\n$ ").received(3).output("p");
  t.equal(steady.row, "$ p[w]|", "typing that does not pause after Enter");
});

t.test("what the program would not echo is never shown", async (t) => {
  const cases = {
    "straight after Enter": () => echoed("$ ").type("\r"),
    "at a prompt for it": () => echoed("$ ").type("\r").output("\r\nPassword: ").received(),
    "at a shell's prompt after stty -echo": () => echoed("$ ").type("\r").output("\r\n$ ").received(),
    "when the kernel has echoed its start": () => echoed(`${EDITOR_ON}$ x${EDITOR_OFF}\r\n`),
    "when the prompt comes before the echo is off": () => echoed("Password: "),
    "the same inside a multiplexer": () =>
      echoed(`${FULL_SCREEN}${EDITOR_ON}$ `).type("\r").output("\r\n").received().type("p").output("p"),
    "behind stars, even if it starts with one": () => echoed(`${EDITOR_ON}> `, "*"),
    "after a backspace over stars": () => new Typist().output("> **").type(BACKSPACE).output("\b \b"),
    "when it starts like a command that a slow shell has yet to echo": () =>
      new Typist().output("$ ").type("r", "\r").received().type("r").output("r"),
    "or is half-way through echoing": () =>
      new Typist().output("$ ").type("s", "u", "\r").output("s").received().type("u").output("u"),
    "when a key only moved the cursor over its own letter": () => echoed(`${FULL_SCREEN}ll\r`),
  };
  for (const [name, start] of Object.entries(cases)) {
    const typist = start().type(..."ZQZ");
    t.notMatch([...typist.received().overdue().seen].join("\n"), /[ZQ]/, name);
  }
});

t.test("auto predicts only while the link is slow", async (t) => {
  let now = 0;
  t.capture(performance, "now", () => now);
  let drawn = "";
  let repaints = 0;
  const echo = new LocalEcho("auto", { cols: 80, rows: 24 }, (output) => (drawn += output));
  echo.onRepaint = () => repaints++;
  let count = 0;
  const isPredictedAt = (tripMs) => {
    for (let key = 0; key < 16; key++) {
      if (key % 8 === 0) echo.output(Buffer.from("\r\n$ "));
      drawn = "";
      echo.type(Buffer.from("a"));
      now += tripMs + INPUT_CONFIRM_MS;
      echo.output(Buffer.from("a"));
      echo.received(++count);
    }
    return drawn.includes("a");
  };
  echo.connecting();
  echo.received(0);
  t.strictSame([1, 25, 200, 25, 1].map(isPredictedAt), [false, false, true, true, false]);
  t.equal(repaints, 0);
  echo.output(Buffer.alloc(100_000, "x"));
  t.ok(isPredictedAt(200));
  t.equal(repaints, 1, "after much output, it has to be told what is on the screen");
});

const key = fc.oneof(
  { weight: 6, arbitrary: fc.constantFrom(..."abc é") },
  { weight: 3, arbitrary: fc.constantFrom(BACKSPACE, LEFT, RIGHT) },
  fc.constantFrom("\r", "\t", "\x1b", "世", "ab"),
);
const noise = fc.constantFrom(
  ...[
    "\r\n$ ",
    "\r",
    "\n",
    "\b",
    "\t",
    "x",
    "世",
    "e\u0301",
    "👩‍💻",
    "x\x1b[3b",
    "\x1b[K",
    "\x1b[2P",
    "\x1b[2@",
    "\x1b[H",
  ],
  ...["0", "1;31", "4", "7;92", "38;5;3", "48;2;1;2;3", "2;3;9;53", "104"].map((codes) => `\x1b[${codes}m`),
  ...[
    "\x1b7",
    "\x1b8",
    "\x1b(0",
    "\x1b(B",
    "\x1b[4h",
    "\x1b[4l",
    "\x1b[?7l",
    "\x1b[2;3r",
    "\x1b[?6h",
    "\x1b]0;title\x07",
  ],
  ...["\x1b[35mhint\x1b[m\x1b[4D", "\x1b[3D", "\x1b[99C", FULL_SCREEN, "\x1b[?1049l"],
);
const step = fc.oneof(
  { weight: 6, arbitrary: fc.record({ key }) },
  { weight: 4, arbitrary: fc.record({ answer: fc.constant(true) }) },
  { weight: 2, arbitrary: fc.record({ noise }) },
  { weight: 6, arbitrary: fc.record({ deliver: fc.integer({ min: 1, max: 12 }) }) },
  fc.record({ confirm: fc.constantFrom("received", "overdue") }),
);
const ECHOES = { [BACKSPACE]: "\b\x1b[P", [LEFT]: "\b", "\r": "\r\n$ ", "\x1b": "" };

/** When a palette colour follows an RGB one, xterm.js keeps the bits that it no longer uses. */
const shownBits = (attribute) => ((attribute >>> 24) % 4 === 3 ? attribute : attribute & ~0xffff00);

function stateOf(terminal) {
  const { buffers, _inputHandler: input } = coreOf(terminal);
  const grids = [buffers.normal, buffers.alt].map(({ x, y, savedX, savedY, lines }) => {
    const rows = Array.from({ length: lines.length }, (_, row) => {
      const line = lines.get(row);
      const cell = (_, at) => `${line.getString(at)}:${shownBits(line.getFg(at))}:${shownBits(line.getBg(at))}`;
      return `${line.isWrapped} ${Array.from({ length: terminal.cols }, cell).join(" ")}`;
    });
    return { x, y, savedX, savedY, rows };
  });
  return { grids, pen: [input._curAttrData.fg, input._curAttrData.bg].map(shownBits), modes: terminal.modes };
}

t.test("whatever is typed and printed, and however it is split, the final screen is the same", async (t) => {
  let guessed = 0;
  const property = fc.property(fc.array(step, { minLength: 30, maxLength: 120 }), (steps) => {
    const typist = new Typist({ cols: 24, rows: 4 }).output(EDITOR_ON).output("$ ").type("a").output("a");
    const unanswered = [];
    let answered = typist.typed;
    let onTheWay = Buffer.alloc(0);
    for (const { key, answer, noise, deliver, confirm } of steps) {
      if (key) unanswered.push(key);
      if (key) typist.type(key);
      const taken = (answer && unanswered.shift()) || "";
      answered += Buffer.byteLength(taken);
      onTheWay = Buffer.concat([onTheWay, Buffer.from(noise ?? ECHOES[taken] ?? taken)]);
      if (deliver && onTheWay.length > 0) typist.output(onTheWay.subarray(0, deliver));
      onTheWay = onTheWay.subarray(deliver ?? 0);
      if (confirm) typist[confirm](answered);
    }
    typist.output(onTheWay).received().overdue();
    if ([...typist.seen].some((row) => /^\$ a\[/.test(row))) guessed++;
    deepStrictEqual(stateOf(typist.shown), stateOf(typist.plain));
  });
  fc.assert(property, { numRuns: Number(process.env.MESH_SOAK_INPUTS ?? 150) });
  t.ok(guessed > 20, `${guessed} of the runs showed a guess`);
});
