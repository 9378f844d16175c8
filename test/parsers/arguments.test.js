// What people type on the command line gives the value that it says, or a refusal.
import assert from "node:assert/strict";
import { isIP } from "node:net";
import fc from "fast-check";
import t from "tap";
import { collectVariable, parseDuration, parseList } from "../../dist/cli/arguments.js";
import { parseLocation } from "../../dist/cli/locations.js";
import { parseBind, parseDestination, parsePorts } from "../../dist/cli/ports.js";
import { holds } from "../support/seed.js";
import { orRefusal, textOf } from "./inputs.js";

const tried = (parse, ...inputs) =>
  orRefusal(
    () => parse(...inputs),
    ({ code }) => code === "commander.invalidArgument",
  );
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });

t.test("ports", async (t) => {
  const number = fc.oneof(fc.nat(70_000), fc.constantFrom(0, 1, 65_535, 65_536, 2 ** 32 + 80));
  const host = fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6(), fc.constantFrom("db", "3com", "my_db", "fe80::1%eth0"));
  await holds(t, "each part lands in its place", [maybe(number), maybe(host), number], (listenPort, host, port) => {
    const text = [listenPort, host?.includes(":") ? `[${host}]` : host, port].filter((part) => part !== undefined);
    const ports = port >= 1 && port <= 65_535 && !(listenPort > 65_535) ? { listenPort, host, port } : undefined;
    assert.deepEqual(tried(parsePorts, text.join(":")), ports);
    assert.deepEqual(tried(parseDestination, text.join(":")), listenPort === undefined ? ports : undefined);
  });

  const part = fc.oneof(
    fc.constantFrom("80", "0", "080", "db", "[::1]", "1.2.3.4"),
    fc.constantFrom("", "[]", "[", "]", "::1", "-1", "1e3", "0x50", "8.0", " 80", "80\n", "８０", "9".repeat(400)),
    textOf("8", "a", ".", "[", "]"),
  );
  const typed = fc.array(part, { minLength: 1, maxLength: 4 }).map((parts) => parts.join(":"));
  const plain = (text) => text.replace(/[[\]]/g, "").replace(/(?<=^|:)0+(?=\d)/g, "");
  await holds(t, "anything else is refused, or is all used", [typed], (text) => {
    const ports = tried(parsePorts, text);
    if (!ports) return;
    const { listenPort, host, port } = ports;
    assert.ok([port - 1, port, listenPort ?? 0].every((one) => Number.isInteger(one) && one >= 0 && one <= 65_535));
    assert.equal(plain([listenPort, host, port].filter((one) => one !== undefined).join(":")), plain(text));
  });

  await holds(
    t,
    "an address to listen at is an IP address",
    [fc.oneof(host, typed), fc.boolean()],
    (text, isWrapped) => {
      const address = tried(parseBind, isWrapped ? `[${text}]` : text);
      return isIP(text) ? address === text : address === undefined || isIP(address) > 0;
    },
  );
});

t.test("lengths of time", async (t) => {
  const UNITS = { d: 86_400, days: 86_400, H: 3600, hr: 3600, m: 60, minutes: 60, s: 1, Sec: 1, ms: 0.001 };
  const amount = fc.integer({ min: 1, max: 4000 }).map((quarters) => quarters / 4);
  const terms = fc.array(fc.tuple(amount, fc.constantFrom(...Object.keys(UNITS))), { minLength: 1, maxLength: 4 });
  const gap = fc.constantFrom("", " ");
  await holds(t, "the parts add up", [terms, gap, gap], (parts, inner, outer) => {
    const seconds = parts.reduce((sum, [count, unit]) => sum + count * UNITS[unit], 0);
    assert.equal(parseDuration(parts.map((part) => part.join(inner)).join(outer)), seconds);
  });
  await holds(t, "a number alone is seconds, as is one after minutes", [amount, amount], (minutes, seconds) => {
    assert.equal(parseDuration(`${seconds}`), seconds);
    assert.equal(parseDuration(`${minutes}m${seconds}`), minutes * 60 + seconds);
  });
  const joint = fc.constantFrom(" ", ".0.", ",", ":", "-", "e", "h", "d ", "s", "ms");
  await holds(
    t,
    "any other number without its unit is refused",
    [fc.nat(999), joint, fc.integer({ min: 1, max: 999 })],
    (...parts) => tried(parseDuration, parts.join("")) === undefined,
    { examples: [[1, "h", 30]] },
  );
});

t.test("variables and lists", async (t) => {
  const name = fc.oneof(fc.constantFrom("", "A", "__proto__", "constructor"), textOf("A", " ", "\n", "-"));
  const pair = fc.tuple(
    name.filter((text) => !text.includes("=")),
    textOf("=", "x", " ", "\n", "$A", '"'),
  );
  await holds(t, "a variable is split at its first =, and the last one counts", [fc.array(pair)], (pairs) => {
    const env = pairs.reduce((earlier, parts) => tried(collectVariable, parts.join("="), earlier) ?? earlier, {});
    assert.deepEqual(new Map(Object.entries(env)), new Map(pairs.filter(([key]) => key !== "")));
  });
  await holds(t, "a name alone is refused", [pair], ([text]) => tried(collectVariable, text) === undefined);
  await holds(t, "a list loses only its separators", [textOf("a", "b", ",", " ")], (text) => {
    const words = text.split(/[\s,]/).filter(Boolean);
    assert.deepEqual(tried(parseList, text, ["first"]), words.length > 0 ? ["first", ...words] : undefined);
  });
});

t.test("locations", async (t) => {
  const path = textOf("a", ":", "/", "\\", "~", ".", "\n", "C:");
  const platform = fc.constantFrom("linux", "darwin", "win32");
  const machine = fc.stringMatching(/^[\w.-]{2,12}$/);
  await holds(t, "a machine's path is passed on as it is", [machine, path, platform], (machine, path, system) => {
    assert.deepEqual(parseLocation(`${machine}:${path}`, "/here", system), { machine, path: path || "~" });
  });
  const start = fc.constantFrom("./", "/", "~/", "a/", "a\\", "C:\\", ":");
  await holds(t, "a slash before the colon, or a drive, is local", [start, path, platform], (start, rest, system) => {
    const { machine, path } = parseLocation(start + rest, system === "win32" ? "C:\\here" : "/here", system);
    return machine === "local" && path.endsWith(start.replace(/^\//, "") + rest);
  });
});
