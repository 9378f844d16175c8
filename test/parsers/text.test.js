// What people type and save, and what other programs print.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import t from "tap";
import { collectVariable, parseCapabilities, parseCount, parseDuration } from "../../dist/cli/arguments.js";
import { parseLocation } from "../../dist/cli/locations.js";
import { EscapeKeys } from "../../dist/cli/terminal/escape-keys.js";
import { CAPABILITIES } from "../../dist/daemon/base/capabilities.js";
import { matcher } from "../../dist/daemon/base/patterns.js";
import { Gpu } from "../../dist/daemon/base/schemas.js";
import { parseRange } from "../../dist/daemon/features/files/server/byte-range.js";
import { decodeBase64 } from "../../dist/daemon/features/files/server/write-file.js";
import { planRelay } from "../../dist/daemon/features/relay/server/relay-host.js";
import { wholeLength } from "../../dist/daemon/base/terminal-text/escapes.js";
import { plainText } from "../../dist/daemon/base/terminal-text/plain-text.js";
import { parseNvidia } from "../../dist/daemon/platform/nvidia.js";
import { parseProcStat } from "../../dist/daemon/platform/processes.js";
import { loadSettings } from "../../dist/daemon/state/settings.js";
import { withEntry, withoutEntry } from "../../dist/mcp-bridge/registration/client-file.js";
import { scratch } from "../support/machine.js";
import { holds } from "../support/seed.js";
import { altered, bytes, orRefusal, textOf } from "./inputs.js";

t.test("settings", async (t) => {
  const home = scratch(t);
  const saved = altered({ relay: "http://10.0.0.1/", port: 1, apiPort: "2", mdns: "off", lane: true });
  const text = fc.oneof(
    saved.map((value) => JSON.stringify(value)),
    textOf("{", "}", "[", "]", ":", ",", '"', '"port"', '"relay"', "1", "null", "//", "/*", "\n", "“", "\ufeff"),
    fc.nat(9000).map((depth) => `{"port":${"[".repeat(depth)}${"]".repeat(depth)}}`),
    fc.nat(9000).map((length) => `{"${"k".repeat(length)}":1}`),
  );
  const file = fc.oneof(
    fc.tuple(text, fc.constantFrom("utf8", "utf16le")).map((pair) => Buffer.from(...pair)),
    bytes(20),
  );
  const variable = fc.option(textOf("off", "0", "9", " ", "http://", "[", "x".repeat(3000)), {
    nil: undefined,
    freq: 2,
  });
  await holds(t, "are refused by name, or are usable", [file, variable, variable], (content, MESH_PORT, MESH_RELAY) => {
    writeFileSync(join(home, "config.json"), content);
    const settings = orRefusal(
      () => loadSettings(home, { MESH_PORT, MESH_RELAY }),
      ({ code, message }) => code === "invalid_setting" && /config\.json|MESH_/.test(message),
    );
    if (!settings) return;
    const { port = 0, apiPort = 0, relay, mdns, lane } = settings;
    assert.ok([port, apiPort].every((number) => Number.isInteger(number) && number >= 0 && number < 65536));
    assert.ok(typeof mdns === "boolean" && typeof lane === "boolean");
    assert.match(relay, /^(auto|fleet|off|https?:\/\/.+)$/);
  });
});

t.test("other programs' settings", async (t) => {
  const bridge = { command: "node", args: ["mesh.cjs", "mcp", "serve"] };
  for (const [file, text] of [
    [
      "a.json",
      textOf('"a":1', '"s":{}', '"s":{"x":{}}', '"s":[', ",", " ", "\r\n", "//c\n", "/*}*/").map((body) => `{${body}}`),
    ],
    [
      "a.toml",
      textOf("a=1\n", "[s]\n", "[s.x]\n", "[[s]]\n", "s={}\n", "s.y=2\n", "#c", "\r\n", 'b="""\n[s.mesh]"""\n'),
    ],
  ]) {
    const client = { file, section: "s" };
    await holds(
      t,
      `${file} is refused, or takes the entry once and gives it up`,
      [text],
      (saved) => {
        const edited = orRefusal(
          () => withEntry(client, bridge, saved),
          (error) => error.constructor === Error,
        );
        if (edited === undefined) return;
        assert.equal(withEntry(client, bridge, edited), edited);
        assert.doesNotMatch(withoutEntry(client, edited), /mesh\.cjs/);
      },
      { share: 0.5 },
    );
  }
});

t.test("arguments", async (t) => {
  const typed = textOf(
    "0",
    "1",
    "9".repeat(400),
    ".",
    "s",
    "m",
    "h",
    " ",
    ",",
    "=",
    "-",
    "e",
    "exec",
    "files",
    "constructor",
  );
  for (const [parse, isSound] of [
    [parseDuration, (seconds) => Number.isFinite(seconds) && seconds > 0],
    [parseCount, (count) => Number.isSafeInteger(count) && count >= 0],
    [parseCapabilities, (list) => list.every((name) => CAPABILITIES.includes(name))],
    [collectVariable, (env) => Object.keys(env).length === 1],
  ]) {
    const check = (text) => {
      const value = orRefusal(
        () => parse(text),
        ({ code }) => code === "commander.invalidArgument",
      );
      return value === undefined || isSound(value);
    };
    await holds(t, parse.name, [typed.filter((text) => text.length < 2000)], check);
  }
  const place = textOf("a", "1.2.3.4", "[::1]", "[", ":", "0", "80", "99999", "/", "@", " ");
  await holds(
    t,
    "a relay's address is refused, or has a port",
    [place, fc.option(place, { nil: undefined })],
    (host, listen) => {
      const relay = orRefusal(
        () => planRelay({ url: `http://${host}`, listen }),
        ({ code }) => code === "invalid_argument",
      );
      return !relay || (relay.port >= 1 && relay.port <= 65535 && URL.canParse(relay.url));
    },
    { examples: [["a:0", undefined]] },
  );
  await holds(t, "a location loses no character", [textOf("a", ":", "/", "\\", "~", ".", "\n")], (text) => {
    const { machine, path } = parseLocation(text, "/here", "linux");
    return [`${machine}:${path}`, path].some((whole) => [text, `${text}~`, `/here/${text}`].includes(whole));
  });
});

t.test("files", async (t) => {
  const number = fc.oneof(fc.nat(120), fc.constantFrom("", "-", " 1", "9".repeat(400)));
  await holds(t, "a range lies inside the file", [number, number, fc.nat(100)], (first, last, size) => {
    const range = parseRange(`bytes=${first}-${last}`, size);
    return typeof range !== "object" || (range.start >= 0 && range.start < range.end && range.end <= size);
  });
  await holds(t, "base64 is refused, or is all used", [textOf("A", "Q", "AAAA", "=", "/", "_", "\n")], (text) => {
    const decoded = orRefusal(
      () => decodeBase64(text),
      ({ code }) => code === "invalid_argument",
    );
    return !decoded || decoded.toString("base64").replace(/=/g, "") === text.replace(/[\s=]/g, "");
  });
  const path = textOf("a", "/", "*", "**", "?", "[", "]", "!", "-", "\\", "😀");
  await holds(t, "any pattern can be tried, and an escaped name matches itself", [path, path], (pattern, text) => {
    const name = `a${text.replaceAll("/", "")}`;
    const escaped = [...name].map((char) => `\\${char}`).join("");
    return typeof matcher([pattern])(text, true) === "boolean" && matcher([escaped])(name, false);
  });
});

t.test("terminals", async (t) => {
  const controls = [..."ABCDEFGHJKPX@m"].flatMap((final) => [`\x1b[${final}`, `\x1b[999${final}`]);
  const output = textOf(...controls, "\x1b", "\x1b]0;", "\x07", "\r", "\n", "\b", "\t", "text", "😀");
  await holds(
    t,
    "plain text has no controls",
    [output, output, fc.integer({ min: 2, max: 200 })],
    (before, text, cols) => {
      assert.doesNotMatch(plainText(before, text, cols), /(?![\n\t])\p{Cc}/u);
      assert.ok(wholeLength(Buffer.from(text)) <= Buffer.byteLength(text));
    },
  );
  await holds(
    t,
    "only printing makes a line longer than the screen",
    [fc.constantFrom(...controls)],
    (control) => plainText("", `x\r${control.repeat(300)}`, 80).length <= 80,
    { share: 0.1, examples: controls.map((control) => [control]) },
  );
  await holds(
    t,
    "keys mean the same however they are split",
    [textOf("~", ".", "\r", "\x1b[200~", "\x1b[201~")],
    (text) => {
      const [typed, keys, passed] = [Buffer.from(text), new EscapeKeys(), []];
      const wantsDetach = [...typed].some((byte) => {
        const step = keys.filter(Buffer.of(byte));
        return passed.push(step.bytes) && step.wantsDetach;
      });
      assert.deepEqual({ bytes: Buffer.concat(passed), wantsDetach }, new EscapeKeys().filter(typed));
    },
  );
});

t.test("what the system prints", async (t) => {
  const row = fc.array(textOf("0", "9".repeat(20), "[N/A]", "1e999", "RTX", ","), { minLength: 5, maxLength: 5 });
  await holds(t, "a card can be told to peers", [fc.array(row, { maxLength: 3 })], (rows) => {
    for (const card of parseNvidia(0, rows.map((cells) => cells.join(", ")).join("\n"), "").cards) Gpu.parse(card);
  });
  await holds(t, "a process's name cannot pass for its figures", [textOf(")", "(", " ", ") Z 9 ", "\n")], (name) => {
    const { isDead, parent, startTicks } = parseProcStat(`1 (${name}) S 2 3 4 ${"0 ".repeat(15)}77 0`);
    return !isDead && parent === 2 && startTicks === "77";
  });
});
