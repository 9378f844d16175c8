import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import t from "tap";
import { Machine } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { until, untilGone } from "../support/wait.js";

const box = await new Machine(t, "box").up();
const JOBS = "/v1/machines/local/jobs";
const start = async (command, options) => (await box.call("POST", JOBS, { command, ...options })).jobId;
const ended = (id) => box.call("GET", `${JOBS}/${id}?waitSec=40`);
const fileOf = (id, name) => `.mesh/jobs/${id}/${name}`;

t.test("a damaged record spoils no other job, and its own can still be read and cancelled", async (t) => {
  const sound = await start("true");
  await ended(sound);
  const request = { command: "echo hi; echo $$ >damaged; exec sleep 300", idempotencyKey: "damaged" };
  const id = await start(request.command, request);
  const pid = await box.pidFrom("damaged");
  const path = fileOf(id, "job.json");
  const record = JSON.parse(box.read(path));
  const changes = [{ startedAt: 1e99 }, { name: 7 }, { supervisor: null }, { supervisor: { pid: -1, stamp: "" } }];
  const texts = ["", "{", "{}", "[]", "null", "7", ...changes.map((each) => JSON.stringify({ ...record, ...each }))];
  for (const damage of [
    ...texts.map((text) => () => box.write(path, text)),
    () => mkdirSync(box.path(path)),
    () => execFileSync("mkfifo", [box.path(path)]),
    () => box.write(".mesh/jobs/stray", "and no record at all"),
  ]) {
    rmSync(box.path(path), { recursive: true });
    damage();
    const { jobs } = await box.call("GET", JOBS);
    t.strictSame(Object.fromEntries(jobs.map(({ jobId, status, damaged }) => [jobId, [status, damaged]])), {
      [id]: ["running", true],
      [sound]: ["exited", undefined],
    });
  }
  t.equal((await box.error("POST", JOBS, request)).code, "state_damaged", "it is not started twice");
  t.equal((await box.call("GET", `${JOBS}/${id}/logs`)).content, "hi\n");
  await box.call("POST", `${JOBS}/${id}/cancel`);
  await untilGone(pid);

  box.write(fileOf(sound, "end.json"), "{}");
  await until("its outcome to be unknown", async () => (await ended(sound)).status === "unknown");
});

t.test("with no descriptors left, a running job is neither absent nor started again", needs("prlimit"), async (t) => {
  const request = { command: "echo ran >>runs; exec sleep 300", idempotencyKey: "short" };
  const id = await start(request.command, request);
  const { url, token, pid } = box.daemon;
  // fetch keeps its connection, and the daemon could not accept a new one.
  const ask = async (path, body) => {
    const options = { headers: { authorization: `Bearer ${token}` }, ...(body && { method: "POST", body }) };
    const reply = await (await fetch(url + path, options)).json();
    await new Promise(setImmediate);
    return reply.error?.code;
  };
  const prlimit = (...args) => execFileSync("prlimit", [`--pid=${pid}`, ...args], { encoding: "utf8" }).trim();
  const limit = prlimit("--nofile", "--output=SOFT", "--noheadings");
  await ask(JOBS);
  prlimit("--nofile=3:");
  const codes = [await ask(`${JOBS}/${id}`), await ask(JOBS), await ask(JOBS, JSON.stringify(request))];
  prlimit(`--nofile=${limit}:`);
  t.strictSame(codes, ["io_failed", "io_failed", "io_failed"]);
  t.equal((await box.call("GET", `${JOBS}/${id}`)).status, "running");
  t.equal(await until("its output", () => box.read("runs")), "ran\n");
  await box.call("POST", `${JOBS}/${id}/cancel`);
});

t.test("jobs go on being listed and started after their folder is deleted", async (t) => {
  rmSync(box.path(".mesh/jobs"), { recursive: true });
  t.strictSame(await box.call("GET", JOBS), { jobs: [], omitted: 0 });
  t.equal((await ended(await start("exit 3"))).exitCode, 3);
});

t.test("many finished jobs are listed in order, and the old ones tidied away", async (t) => {
  const [{ jobId: model }] = (await box.call("GET", JOBS)).jobs;
  const record = JSON.parse(box.read(fileOf(model, "job.json")));
  const end = JSON.parse(box.read(fileOf(model, "end.json")));
  const ids = Array.from({ length: 200 }, (_, age) => `job-${String(age).padStart(12, "0")}`);
  for (const [age, id] of ids.entries()) {
    const time = record.startedAt - (age + 0.5) * 3_600_000;
    box.write(fileOf(id, "job.json"), JSON.stringify({ ...record, startedAt: time }));
    box.write(fileOf(id, "end.json"), JSON.stringify({ ...end, endedAt: time }));
  }
  await box.kill();
  await box.up();
  await until("those over a week old to go", () => !ids.slice(168).some((id) => existsSync(box.path(fileOf(id, "")))));
  const { jobs, omitted } = await box.call("GET", `${JOBS}?limit=3`);
  t.strictSame([jobs.map(({ jobId }) => jobId), omitted], [[model, ids[0], ids[1]], 166]);
});
