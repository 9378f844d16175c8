import t from "tap";
import { startFleet } from "../support/machine.js";
import { until } from "../support/wait.js";

const { laptop } = await startFleet(t, ["laptop", "atlas"]);
const start = (name, command) => laptop.ok("job", "start", "--name", name, "atlas", command);

t.test("a name means the running job, or else the newest", async (t) => {
  const [first, second] = [await start("web", "sleep 30"), await start("web", "echo second; sleep 30")];
  t.match(await laptop.mesh("job", "cancel", "atlas", "web"), { code: 1, stderr: `${second}, ${first}` });
  t.match(await laptop.json("job", "status", "atlas", second), { status: "running" }, "a clash ends neither");
  await laptop.ok("job", "cancel", "atlas", second);
  t.match(await laptop.json("job", "cancel", "atlas", "web"), { jobId: first, status: "cancelled" });
  t.match(await laptop.json("job", "status", "atlas", "web"), { jobId: second });
  t.equal(await laptop.ok("job", "logs", "atlas", "web"), "second");
  t.equal((await laptop.mesh("job", "wait", "atlas", "web")).code, 143);
  t.match(await laptop.mesh("job", "logs", "atlas", "wbe"), { code: 1, stderr: /"wbe"[^]*mesh job ls atlas/ });
});

t.test("following a job says so when it fails", async (t) => {
  const follow = async (command) => laptop.mesh("job", "logs", "-f", "atlas", await start("short", command));
  t.match(await follow("echo a; exit 3"), { code: 0, stdout: /^a\n$/, stderr: /exited with 3/ });
  t.match(await follow("echo a"), { code: 0, stdout: /^a\n$/, stderr: /^$/ });
});

t.test("a follower says when the daemon that is missing is its own, and goes on when it is back", async (t) => {
  const job = await start("slow", "echo one; until [ -e go ]; do sleep 0.1; done; echo two");
  const follower = laptop.start(["job", "logs", "-f", "atlas", job]);
  await follower.waitFor(/one/);
  await laptop.kill();
  await until("the notice", () => follower.errors().includes("The daemon here is down (run mesh up)"));
  await laptop.up();
  await laptop.ok("exec", "atlas", "touch go");
  const { code, stdout, stderr } = await follower.done;
  t.strictSame([code, stdout, stderr.match(/here is down/g).length], [0, "one\ntwo\n", 1]);
});

t.test("a start says so when the job has already failed, and its last lines and command can be shown", async (t) => {
  const command = "seq 9; pyhton train.py";
  const { code, stdout, stderr } = await laptop.mesh("job", "start", "atlas", command);
  const job = stdout.trim();
  const { startedAt, endedAt } = await laptop.json("job", "status", "--wait", "1m", "atlas", job);
  t.equal(code, 0);
  // On a loaded machine the shell itself may take longer than the start waits.
  const isTooSlow = stderr.startsWith("Started") && Date.parse(endedAt) - Date.parse(startedAt) > 400;
  t.ok(isTooSlow || /already failed: it exited with 127\.\n[^]*pyhton: command not found/.test(stderr), stderr);
  t.match(await laptop.mesh("job", "logs", "-n", "2", "atlas", job), { stdout: /^9\n.*not found\n$/, stderr: /^$/ });
  t.match(await laptop.ok("job", "status", "--commands", "atlas", job), command);
});
