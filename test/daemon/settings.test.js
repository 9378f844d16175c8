import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { loadSettings } from "../../dist/daemon/state/settings.js";
import { exactly } from "../support/exactly.js";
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
    ['{\n\u00a0 "relay": "off" }', /line 2: it holds a no-break space \(U\+00A0\)/],
    ['{ "port":\u202f9000 }', /no-break space/],
    ['{ "relay": "off” }', /straight quotes/],
    ['// “mine”\n{ "relay" "off" }', /line 2: .*check its quotes, commas/],
    ['{ "relay": "off\u200b" }', /"relay" .* holds a zero-width character \(U\+200B\)/],
    ['{ "re\u00adlay": "off" }', /invisible character \(U\+00AD\)/],
    ['{ "agents": { "host\u200b": true } }', /zero-width/],
    ['\ufeff\ufeff{ "relay": "off" }', /byte order mark/],
    [Buffer.from('{\xa0"relay": "off" }', "latin1"), /not UTF-8/],
    ['{ "rely": "off" }', /unknown setting "rely"/],
    ['{ "relay": null }', /must be auto, fleet, off/],
    ['{ "port": 70000 }', /must be a port/],
    ["[".repeat(100_000), /nested too deeply|not valid JSON/],
  ]) {
    t.throws(() => load(content), { code: exactly("invalid_setting"), message });
  }
  t.throws(() => load("", { MESH_RELAY_TOKEN: "open sesame" }), {
    message: /^MESH_RELAY_TOKEN must be a word of printable ASCII\.$/,
  });
  t.throws(() => load("", { MESH_RELAY: "“off”" }), { message: /MESH_RELAY holds a curly quote/ });
  t.throws(() => load("", { MESH_PORT: "9\u00a0000" }), { message: /MESH_PORT holds a no-break space/ });
});
