import t from "tap";
import { drawLines } from "../../dist/daemon/base/terminal-text/plain-text.js";
import { renderText, TextStream } from "../../dist/daemon/base/terminal-text/text-stream.js";

const count = (length, make) => Array.from({ length }, (_, index) => make(index)).join("");

t.test("the text view drops codes and redrawn states, and leaves plain lines alone", async (t) => {
  for (const [raw, text] of [
    ["\x1b[1;31merror\x1b[0m: é\n", "error: é\n"],
    ["a\tb  \n \n\0c\r\n", "a\tb  \n \n\0c\n"],
    ["10%\r20%\r100%\ndone", "100%\ndone"],
    ["downloading\rok\n", "okwnloading\n"],
    ["downloading\r\x1b[Kok\n", "ok\n"],
    ["a 1\nb 1\n\x1b[2A\x1b[2Ka 2\n\x1b[2Kb 2\n", "a 2\nb 2\n"],
    ["\x1b]0;title\x07\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\n", "link\n"],
    ["|\b/\b-\bdone\n", "done\n"],
  ]) {
    t.equal(renderText(raw), text, JSON.stringify(raw));
  }
});

t.test("long output, however it is split, gives what drawing all of it at once gives", async (t) => {
  for (const raw of [
    `start\n${count(4000, (i) => `\r\x1b[32m${"█".repeat(i % 9)}\x1b[0m ${4000 - i}`)}\nend\n`,
    `start\na\nb\n${count(3000, (i) => `\x1b[2A\x1b[2Ka ${i}\n\x1b[2Kb é ${i}\n`)}end\n`,
    count(5000, (i) => `\x1b[33mline ${i}\x1b[0m\r\n`),
    `${"é".repeat(40_000)}\x1b[0m\n`,
  ]) {
    const expected = drawLines(raw.replaceAll("\n", "\r\n"), 1000, false);
    for (const size of [61, 4099, 1e6]) {
      const [bytes, stream] = [Buffer.from(raw), new TextStream()];
      const text = count(Math.ceil(bytes.length / size), (i) => stream.add(bytes.subarray(i * size, (i + 1) * size)));
      t.ok(text + stream.end() === expected, `${JSON.stringify(raw.slice(0, 16))} in pieces of ${size}`);
    }
  }
});

t.test("a flush gives finished lines, unless the program redraws them", async (t) => {
  const stream = new TextStream();
  stream.add(Buffer.from("one\n10%"));
  t.equal(stream.flush(), "one\n");
  stream.add(Buffer.from("\r99%\na\n\x1b[Ab\n"));
  t.equal(stream.flush(), "");
  stream.add(Buffer.from("\x1b[Ac\n"));
  t.equal(stream.end(), "99%\nc\n");
});
