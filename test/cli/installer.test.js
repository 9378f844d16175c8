import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import t from "tap";
import { Machine } from "../support/machine.js";

t.test("the installer starts with no other file, as it does on a machine that is added or upgraded", async (t) => {
  const box = new Machine(t, "box");
  const bundle = readFileSync(new URL("../../dist/cli/installer.cjs", import.meta.url));
  const script = box.write("state/app/incoming/installer.cjs", bundle);
  const { stdout, stderr } = spawnSync(process.execPath, [script, box.path("state")], { encoding: "utf8" });
  t.equal(stderr, "");
  t.match(stdout, /^mesh-install:reply .*request\.json/);
});
