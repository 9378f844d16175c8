import { spawnSync } from "node:child_process";
import t from "tap";

const SUPPORT = new URL("support/machine.js", import.meta.url);

/** Runs a test whose machine logged `entry`, in a process of its own. */
function runCaseThatLogged(entry) {
  const source = `
    import t from "tap";
    import { Machine } from "${SUPPORT}";
    t.test("case", async (t) => {
      new Machine(t, "box").write(".mesh/logs/daemon.log", ${JSON.stringify(JSON.stringify(entry))});
      t.pass();
    });`;
  return spawnSync(process.execPath, ["--input-type=module", "-e", source], { env: {}, encoding: "utf8" });
}

t.test("a case fails when its daemon logged an unexpected failure", async (t) => {
  const failed = runCaseThatLogged({ msg: "unexpected failure", stack: "TypeError: boom" });
  t.equal(failed.status, 1);
  t.match(failed.stdout, /TypeError: boom/);
  t.equal(runCaseThatLogged({ msg: "started" }).status, 0);
});
