import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import t from "tap";
import { CLI, Machine } from "../support/machine.js";

t.test("mesh exec with flags needs nothing but the two bundles", async (t) => {
  const box = await new Machine(t, "box").up();
  const [program] = ["dist/cli/mesh.cjs", "dist/cli/main.cjs", "package.json"].map((name) =>
    box.write(name, readFileSync(new URL(`../../${name}`, import.meta.url))),
  );
  t.equal((await box.spawn([process.execPath, program, "exec", "-n", "local", "echo hi"]).done).stdout, "hi\n");
});

t.test("a plain mesh exec needs nothing but its one file", async (t) => {
  const box = await new Machine(t, "box").up();
  const alone = box.write("mesh.cjs", readFileSync(CLI));
  t.equal((await box.spawn([process.execPath, alone, "exec", "local", "echo hi"]).done).stdout, "hi\n");
});

t.test("the large bundles are Latin-1, or V8 would keep their source at two bytes a character", async (t) => {
  for (const bundle of ["daemon/daemon.cjs", "cli/main.cjs"]) {
    const source = readFileSync(new URL(`../../dist/${bundle}`, import.meta.url), "utf8");
    t.equal(/.{0,40}[\u0100-\uffff]/.exec(source)?.[0], undefined, bundle);
  }
});

t.test("the demo pairs two machines and cleans up", async (t) => {
  const demo = fileURLToPath(new URL("../../scripts/demo.mjs", import.meta.url));
  const { code, stdout } = await new Machine(t, "box").spawn([process.execPath, demo]).done;
  t.equal(code, 0);
  const [, folder] = /^Hello over QUIC, from (.*)\/atlas$/m.exec(stdout);
  t.not(spawnSync("test", ["-e", folder]).status, 0);
});
