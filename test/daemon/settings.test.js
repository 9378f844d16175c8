import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { loadSettings } from "../../dist/daemon/state/settings.js";
import { scratch } from "../support/machine.js";

const home = scratch(t);
const load = (content, env = {}) => (writeFileSync(join(home, "config.json"), content), loadSettings(home, env));

t.test("config.json as people save it", async (t) => {
  const text =
    '{\r\n  // no public relays\r\n  "MESH_RELAY": " Fleet ",\r\n  "port": "9000",\r\n  "mdns": "off",\r\n}\r\n';
  for (const content of [
    text,
    `\uFEFF${text}`,
    Buffer.from(`\uFEFF${text}`, "utf16le"),
    Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
  ]) {
    t.strictSame(load(content), { relay: "fleet", mdns: false, lane: true, port: 9000 });
  }
  t.equal(load("").relay, "auto");
  t.equal(load(text, { MESH_RELAY: "off" }).relay, "off", "the environment wins");
});

t.test("what cannot be read is named", async (t) => {
  for (const [content, message] of [
    ['{\n"relay": off}', /line 2: .*from "off}"/],
    ["{ “relay”: “off” }", /straight quotes/],
    ['{ "rely": "off" }', /unknown setting "rely"/],
    ['{ "relay": null }', /must be auto, fleet, off/],
    ['{ "port": 70000 }', /must be a port/],
    ["[".repeat(100_000), /nested too deeply|not valid JSON/],
  ]) {
    t.throws(() => load(content), { code: "invalid_setting", message });
  }
});
