import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import t from "tap";
import { scratch } from "./support/machine.js";

const RUNNER = fileURLToPath(new URL("../scripts/test.mjs", import.meta.url));
const TAP = new URL("../node_modules/tap/dist/esm/index.js", import.meta.url);

function run(t, sources, env) {
  const folder = scratch(t);
  const files = sources.map((source, index) => {
    const file = join(folder, `${index}.mjs`);
    writeFileSync(file, `import t from "${TAP}";\n${source}`);
    return file;
  });
  const { status, stdout } = spawnSync(process.execPath, [RUNNER, ...files], {
    env: { ...process.env, ...env },
    encoding: "utf8",
  });
  return [status, stdout.trimEnd().split("\n").at(-1)];
}

t.test("passes and skips are counted", async (t) => {
  const source = 't.pass(); t.test("case", { skip: "needs more" }, async () => {});';
  t.strictSame(run(t, [source]), [0, "1 passed, 0 failed, 1 skipped"]);
});

t.test("a failure, a crash and a time-out each fail the run", async (t) => {
  t.strictSame(run(t, ["t.fail();", 'process.kill(process.pid, "SIGKILL");']), [1, "0 passed, 2 failed, 0 skipped"]);
  const stuck = 't.test("case", () => new Promise(() => setTimeout(() => {}, 2000)));';
  t.match(run(t, [stuck], { TAP_TIMEOUT: "1" }), [1, /^0 passed, [1-9] failed/]);
});
