import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import t from "tap";
import { parseNvidia } from "../../dist/daemon/platform/nvidia.js";
import { identify } from "../../dist/daemon/platform/processes.js";
import { findMembers, parsePs } from "../../dist/daemon/platform/process-tree.js";
import { exactly } from "../support/exactly.js";
import { Machine, startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { needs, needsLinux } from "../support/needs.js";
import { isAlive, until, untilGone } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { timeouts: { jobCancelGrace: 2000 } });
const { tool, failure } = await startBridge(t, laptop);
const JOBS = "/v1/machines/atlas/jobs";
const start = async (command, options) => (await laptop.call("POST", JOBS, { command, ...options })).jobId;
const ended = (id) => laptop.call("GET", `${JOBS}/${id}?waitSec=40`);
const logs = (job_id, offset_bytes) => tool("job_logs", { machine_id: "atlas", job_id, offset_bytes });
const untilFile = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;

function rewrite(id, file, change) {
  const path = `.mesh/jobs/${id}/${file}`;
  atlas.write(path, JSON.stringify({ ...JSON.parse(atlas.read(path)), ...change }));
}

t.test("a job ends while the daemon is down, and its follower loses nothing", async (t) => {
  const command = `echo "$PWD $V"; echo err >/dev/stderr; ${untilFile("~/go")}; echo last; touch ~/done; exit 7`;
  const id = await laptop.ok("job", "start", "--name", "train", "--cwd", "/", "--env", "V=v", "atlas", command);
  const [follower, waiter] = [
    laptop.start(["job", "logs", "-f", "atlas", id]),
    laptop.start(["job", "wait", "atlas", id]),
  ];
  await follower.waitFor(/err/);
  t.match(await laptop.json("job", "status", "--wait", "1s", "atlas", id), {
    status: "running",
    exitCode: null,
    endedAt: null,
  });
  await atlas.kill();
  atlas.write("go", "");
  await until("the job to end", () => existsSync(atlas.path("done")));
  await atlas.up();

  t.match(await follower.done, { code: 0, stdout: /^\/ v\nerr\nlast\n$/ });
  t.equal((await waiter.done).code, 7);
  const [listed] = (await tool("job_list", { machine_id: "atlas" })).jobs;
  t.match(listed, {
    jobId: id,
    name: "train",
    status: "exited",
    exitCode: 7,
    logBytes: 13,
    endedAtEstimated: false,
    command: undefined,
  });
  t.equal((await tool("job_list", { machine_id: "atlas", include_command: true })).jobs[0].command, command);
  t.match(await tool("job_cancel", { machine_id: "atlas", job_id: id }), {
    status: "exited",
    exitCode: 7,
    confirmed: true,
  });

  rewrite(id, "end.json", { endedAt: Date.now() - 7.1 * 86_400_000 });
  await atlas.ok("down");
  await atlas.up();
  t.match(await laptop.mesh("job", "status", "atlas", id), { code: 1, stderr: /kept for a week/ });
});

t.test("a job that vanished is unknown, and a reused pid is left alone", needs("setsid"), async (t) => {
  const id = await start("echo $$ >vanishing; exec sleep 300");
  const pid = await atlas.pidFrom("vanishing");
  const { supervisor } = JSON.parse(atlas.read(`.mesh/jobs/${id}/job.json`));
  for (const victim of [supervisor.pid, pid]) process.kill(victim, "SIGKILL");
  await untilGone(pid);
  const bystander = atlas.spawn(["setsid", "sleep", "300"]);
  rewrite(id, "job.json", { supervisor: { ...supervisor, pid: bystander.pid } });
  rewrite(id, "process.json", { pid: bystander.pid });

  t.match(await ended(id), { status: "unknown", exitCode: null, endedAt: /^20/, endedAtEstimated: true });
  t.match(await laptop.mesh("job", "wait", "atlas", id), { code: 1, stderr: /unknown/ });
  t.match(await laptop.json("job", "cancel", "atlas", id), { status: "unknown" });
  t.ok(isAlive(bystander.pid));
});

t.test("cancel ends the whole tree, politely and then by force", needsLinux, async (t) => {
  const child = (name, before = "") => `sh -c '${before} echo $$ >${name}; exec sleep 300'`;
  const id = await start(
    `trap 'echo saving; exit 0' TERM; (setsid ${child("daemonised")} &); env -i setsid ${child("bare")} & ${child("stubborn", 'trap "" TERM;')} & wait`,
  );
  const pids = await Promise.all(["daemonised", "bare", "stubborn"].map((name) => atlas.pidFrom(name)));
  t.match(await laptop.json("job", "cancel", "atlas", id), { status: "cancelled", exitCode: null, confirmed: true });
  t.strictSame(pids.filter(isAlive), []);
  t.match((await logs(id)).content, /saving/);
  t.equal((await laptop.mesh("job", "wait", "atlas", id)).code, 143);
});

t.test("pages join up exactly and never split a character", async (t) => {
  const id = await start("for i in $(seq 9000); do printf '%s€😀' $i; done");
  await ended(id);
  const expected = Array.from({ length: 9000 }, (_, i) => `${i + 1}€😀`).join("");
  let text = "";
  for (let page = { nextOffsetBytes: 0, hasMore: true }; page.hasMore; text += page.content)
    page = await logs(id, page.nextOffsetBytes);
  t.equal(text, expected);
  const tail = await logs(id);
  t.ok(expected.endsWith(tail.content) && tail.nextOffsetBytes === tail.logBytes && tail.offsetBytes > 0);
  t.match(await logs(id, 2), { offsetBytes: 4, content: /^😀2/ });
  t.equal(await laptop.ok("job", "logs", "--offset", "0", "atlas", id), expected);
});

t.test("a card is reserved for the job's life (nvidia-smi is a stand-in)", async (t) => {
  const claim = (gpu_index, command = "true") => ({ machine_id: "atlas", command, gpu_index, name: "train" });
  atlas.write(".bash_profile", 'PATH="$HOME/bin:$PATH"');
  const probe = (script) => atlas.write("bin/nvidia-smi", `#!/bin/sh\n${script}`, { mode: 0o755 });
  probe("echo 'NVIDIA-SMI has failed'; exit 9");
  t.match(await failure("job_start", claim(0)), /gpu_unavailable: Cannot tell.*has failed/);
  probe("echo '0, NVIDIA H100, 81559, 0, 0'; echo '1, NVIDIA H100, 81559, 0, 0'");
  t.match(await failure("job_start", claim(2)), /no GPU 2.*0 \(NVIDIA H100\), 1/);

  const claims = await Promise.allSettled(
    [1, 2, 3].map(() => tool("job_start", claim(1, "echo $CUDA_VISIBLE_DEVICES; sleep 300"))),
  );
  const winners = claims.flatMap(({ value }) => value ?? []);
  t.equal(winners.length, 1);
  const [{ jobId }] = winners;
  await until("the variable", async () => (await logs(jobId)).content === "1\n");
  await atlas.kill();
  await atlas.up();
  t.match(await failure("job_start", claim(1)), `reserved by ${jobId} (train), started by laptop`);
  await tool("job_cancel", { machine_id: "atlas", job_id: jobId });
  t.match(await tool("job_start", claim(1)), { gpuIndex: 1 });
});

t.test("a repeated start makes one job", async (t) => {
  const again = () => start("echo ran >>runs", { idempotencyKey: "once" });
  const ids = await Promise.all([again(), again(), again()]);
  await atlas.kill();
  await atlas.up();
  t.equal(new Set([...ids, await again()]).size, 1);
  await ended(ids[0]);
  t.equal(atlas.read("runs"), "ran\n");

  // The first try goes into a daemon that is killed before it can answer.
  process.kill(atlas.daemon.pid, "SIGSTOP");
  const starting = laptop.mesh("job", "start", "atlas", "echo ran >>retried");
  await laptop.ok("ls");
  await atlas.kill();
  await atlas.up();
  await ended((await starting).stdout.trim());
  t.equal(atlas.read("retried"), "ran\n");
});

t.test("a start that is repeated after a crash does not take a job that never had its orders", async (t) => {
  const request = { command: "echo ran >>orphan.runs", idempotencyKey: "orphan" };
  const jobId = `job-${createHash("sha256").update(`${laptop.id} orphan`).digest("hex").slice(0, 12)}`;
  const folder = atlas.path(".mesh/jobs", jobId);
  mkdirSync(folder);
  // As a daemon that died here left it: on record, with a supervisor that has not yet read the end of its input.
  const script = fileURLToPath(new URL("../../dist/daemon/features/jobs/server/supervisor.cjs", import.meta.url));
  const supervisor = spawn(process.execPath, [script], { cwd: folder, env: {} });
  const record = { ...request, name: null, cwd: "/", owner: laptop.id, ownerName: "laptop", gpuIndex: null };
  writeFileSync(
    `${folder}/job.json`,
    JSON.stringify({ ...record, startedAt: 0, supervisor: identify(supervisor.pid) }),
  );

  const starting = laptop.call("POST", "/v1/machines/atlas/jobs", request);
  await laptop.exec("atlas", "true");
  supervisor.stdin.end();
  t.equal((await starting).jobId, jobId);
  t.equal((await laptop.mesh("job", "wait", "atlas", jobId)).code, 0);
  t.equal(atlas.read("orphan.runs"), "ran\n");
});

t.test("a guest sees only its own jobs, and a removal lists those that it left", async (t) => {
  const mine = await start("true");
  const [guest, thief] = [await new Machine(t, "guest").up(), await new Machine(t, "thief").up()];
  await guest.call("POST", "/v1/trust", { code: (await atlas.call("POST", "/v1/codes", {})).code });
  const theirs = (await guest.call("POST", JOBS, { command: "sleep 300" })).jobId;
  t.strictSame(
    (await guest.json("job", "ls", "atlas")).jobs.map(({ jobId }) => jobId),
    [theirs],
  );
  t.match(await guest.error("POST", `${JOBS}/${mine}/cancel`), { code: exactly("not_found") });
  t.match((await atlas.mesh("remove", "guest")).stderr, `mesh job cancel atlas ${theirs}`);

  await laptop.admit(thief);
  await thief.sees("atlas");
  const left = (await thief.call("POST", JOBS, { command: "sleep 300" })).jobId;
  t.match((await laptop.json("remove", "thief")).jobsLeftRunning, [{ machine: "atlas", jobId: left }]);
});

t.test("a run_command with a long time-out runs as a job", async (t) => {
  const command = "cat; echo err >&2; seq 9000; exit 2";
  const quick = await tool("run_command", { machine_id: "atlas", command, timeout_sec: 46, stdin: "in\n" });
  t.match(quick, {
    status: "exited",
    exitCode: 2,
    stdout: /^in\nerr\n1\n[^]*left out[^]*\n9000\n$/,
    truncated: true,
    machineId: atlas.id,
  });
});

t.test("what nvidia-smi and ps print", async (t) => {
  t.strictSame(parseNvidia(0, "0, NVIDIA GB10, [N/A], [N/A], 3\r\n", ""), {
    status: "ok",
    cards: [{ index: 0, model: "NVIDIA GB10", memoryTotalMiB: null, memoryUsedMiB: null, utilizationPercent: 3 }],
  });
  t.equal(parseNvidia(6, "No devices were found\n", "").status, "none");
  t.equal(parseNvidia(0, "something new", "").status, "failed");

  const rows = parsePs(" 10 1 10 Ss Mon 1\n 11 10 11 S Mon 2\n 12 11 11 Z Mon 3\n 13 1 13 S Tue 9\n");
  t.strictSame(
    findMembers(rows, new Map([[13, "Mon 4"]]), 10, () => false),
    [10, 11],
  );
});
