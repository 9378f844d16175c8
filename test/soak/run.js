// The long form of the fault tests: `npm run soak [-- crashes | commands | cuts | stalls | parsers …]`. See docs/architecture.md.
import { randomInt } from "node:crypto";
import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { isolate } from "../../scripts/isolate.mjs";

isolate();
process.env.MESH_SOAK_SEED ||= String(randomInt(1e9));
process.env.MESH_SOAK_INPUTS ||= "5000";
// Each wait has a deadline of its own.
process.env.TAP_TIMEOUT = "0";

const { default: t } = await import("tap");
const { SEED, setting } = await import("../support/seed.js");
const { crashes } = await import("./crashes.js");
const { commands } = await import("./commands.js");
const { cuts } = await import("./cuts.js");
const { stalls } = await import("./stalls.js");

const parts = {
  crashes: (t) => crashes(t, setting("MESH_SOAK_KILLS", 200)),
  commands: (t) => commands(t, setting("MESH_SOAK_COMMANDS", 20_000), setting("MESH_SOAK_AT_ONCE", 200)),
  cuts: (t) => cuts(t, setting("MESH_SOAK_CUTS", 1000)),
  stalls,
  async parsers(t) {
    const folder = fileURLToPath(new URL("../parsers/", import.meta.url));
    for (const file of readdirSync(folder).filter((name) => name.endsWith(".test.js")))
      await t.spawn(process.execPath, [folder + file], { timeout: 0 }, file);
  },
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts);
const unknown = chosen.find((name) => !Object.hasOwn(parts, name));
if (unknown) {
  console.error(`The soak has no part "${unknown}". Choose from: ${Object.keys(parts).join(", ")}.`);
  process.exit(2);
}
t.comment(`MESH_SOAK_SEED=${SEED}`);
for (const name of chosen) await t.test(name, { timeout: 0 }, parts[name]);
t.comment(`MESH_SOAK_SEED=${SEED}`);
