import { existsSync, readdirSync, readFileSync } from "node:fs";
import t from "tap";
import { needsFuse, privateMounts } from "../support/dead-mount.js";
import { startFleet } from "../support/machine.js";
import { until, untilGone } from "../support/wait.js";

t.test("transfers that are stuck on a dead mount hold up nothing else", needsFuse, async (t) => {
  const { prefix, deadMount } = await privateMounts(t);
  const { a, b } = await startFleet(t, ["a", "b"], { prefix });
  a.write("note", "x");
  a.write("tree/dead/file", "x");
  b.write("tree/plain", "x");
  await deadMount(t, b.path("tree/dead"));
  const start = (sourceMachine, source, destMachine, destPath) =>
    a.call("POST", "/v1/transfers", { sourceMachine, sourcePaths: [source], destMachine, destPath, recursive: true });

  const stuck = [];
  for (let round = 0; round < 7; round++) {
    stuck.push(await start("b", "tree/dead/x", "a", `named${round}`));
    stuck.push(await start("b", "tree", "a", `inside${round}`));
    stuck.push(await start("a", "tree", "b", "."));
  }
  const tasks = `/proc/${b.daemon.pid}/task`;
  const isStuck = (task) => /fuse|request_wait/.test(readFileSync(`${tasks}/${task}/wchan`, "utf8"));
  await until("twenty to be stuck", () => readdirSync(tasks).filter(isStuck).length >= 20, 60_000);

  t.equal((await a.exec("b", "echo fine")).stdout, "fine\n");
  await a.ok("cp", a.path("note"), "b:copied");
  t.equal(b.read("copied"), "x");
  await b.ok("allow", "a", "files.read");
  for (const { transferId } of stuck) {
    const { status } = await a.call("DELETE", `/v1/transfers/${transferId}`);
    // A path that does not answer is given up on after a while.
    t.ok(status === "cancelled" || status === "failed", status);
  }
  const { pid } = b.daemon;
  process.kill(pid, "SIGTERM");
  await untilGone(pid);
  t.notOk(existsSync(b.path(".mesh/daemon.json")), "and the daemon stops in good order");
});
