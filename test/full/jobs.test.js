// Jobs that fill a log or a disk, or outlast the wait of an MCP call.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import t from "tap";
import { exactly } from "../support/exactly.js";
import { Machine, startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { needsRoot } from "../support/needs.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);
const { tool } = await startBridge(t, laptop);
const JOBS = "/v1/machines/atlas/jobs";
const start = async (command, options) => (await laptop.call("POST", JOBS, { command, ...options })).jobId;
const ended = (id) => laptop.call("GET", `${JOBS}/${id}?waitSec=40`);
const logs = (job_id, offset_bytes) => tool("job_logs", { machine_id: "atlas", job_id, offset_bytes });

t.test("past 256 MiB the log keeps its start and its end", async (t) => {
  const id = await start("echo first; yes | head -c 330000000; echo Traceback");
  t.match(await ended(id), { status: "exited", truncated: true, logBytes: 330_000_016 });
  t.match(await logs(id, 0), { content: /^first\n/ });
  t.match(await logs(id), { content: /y\nTraceback\n$/, truncated: true });
  const afterGap = await logs(id, 20_000_000);
  t.ok(afterGap.skippedBytes > 0 && afterGap.offsetBytes === 20_000_000 + afterGap.skippedBytes);
  t.ok(parseInt(execFileSync("du", ["-sm", atlas.path(".mesh/jobs", id)])) <= 257);
});

t.test("a full disk does not kill the job, nor hide its end", needsRoot("mount"), async (t) => {
  const box = new Machine(t, "box");
  mkdirSync(box.meshHome);
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=2m", "tmpfs", box.meshHome]);
  t.teardown(() => execFileSync("umount", ["-l", box.meshHome]));
  t.teardown(() => box.mesh("down"));
  const id = await (await box.up()).ok("job", "start", "local", "yes | head -c 9000000; echo Traceback; exit 3");
  t.equal((await box.mesh("job", "wait", "local", id)).code, 3);
  t.match(await box.json("job", "logs", "local", id), {
    content: /y\nTraceback\n$/,
    truncated: true,
    logBytes: 9_000_010,
  });

  t.throws(() => writeFileSync(box.path(".mesh/filler"), Buffer.alloc(3_000_000)), { code: exactly("ENOSPC") });
  t.match(await box.error("POST", "/v1/machines/local/jobs", { command: "touch ran" }), {
    code: exactly("persist_failed"),
  });
  t.match(await box.error("POST", "/v1/invites"), { code: exactly("persist_failed") });
  t.equal(await box.ok("exec", "local", "ls; echo alive"), "alive", "only those requests are harmed");
  rmSync(box.path(".mesh/filler"));
  await box.ok("invite");
});

t.test("a run_command that outlasts its call goes on as a job, until its time-out", async (t) => {
  const slow = await tool("run_command", { machine_id: "atlas", command: "echo so far; sleep 300", timeout_sec: 48 });
  t.match(slow, { status: "running", exitCode: null, stdout: "so far\n", jobId: /^job-/ });
  t.match(await tool("job_status", { machine_id: "atlas", job_id: slow.jobId, wait_sec: 20 }), {
    status: "cancelled",
    timedOut: true,
  });
});
