// Goes past the limits in docs/limits.md. Those of the relay, strangers, forwards and logs are passed in their own tests.
import { spawn } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { connect } from "node:net";
import t from "tap";
import { identify } from "../dist/daemon/platform/processes.js";
import { loadSettings } from "../dist/daemon/state/settings.js";
import { exactly } from "./support/exactly.js";
import { startFleet } from "./support/machine.js";
import { startLiar } from "./support/rogue.js";
import { until } from "./support/wait.js";

const MIB = 2 ** 20;

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);
const rows = readFileSync(new URL("../docs/limits.md", import.meta.url), "utf8")
  .split("\n")
  .map((row) => row.split(" | "));
const there = "/v1/machines/atlas";
const text = (length) => "x".repeat(length);
const [JOB, TERMINAL] = ["job-000000000000", `${atlas.id.slice(0, 12)}-0000000000`];
const copy = { sourceMachine: "local", sourcePaths: ["a"], destMachine: "atlas", destPath: "~" };

/** The manual's row for `what` must state `figure` and the error, and the request must get that error. */
async function isRefused(t, what, figure, code, ...request) {
  const [, limit = "", past = ""] = rows.find((cells) => cells.at(-3)?.includes(what))?.slice(-3) ?? [];
  const wording = code === "invalid_argument" ? /refused/i : new RegExp(code);
  t.ok(limit.includes(figure) && wording.test(past), `the manual has "${what}": ${figure}, ${code}`);
  const error = await laptop.error(...request);
  t.match(error, { code: exactly(code), message: /\w/, suggestion: /\w/ }, error.message.slice(0, 100));
}

t.test("sizes of arguments", async (t) => {
  for (let link = 0; link <= 40; link++) symlinkSync(`link${link + 1}`, atlas.path(`link${link}`));
  for (const [what, figure, ...request] of [
    ["A machine's name", "63", "PATCH", there, { name: text(64) }],
    ["A code's text", "4,096", "POST", "/v1/trust", { code: text(4097) }],
    ["A code's text", "7 days", "POST", "/v1/invites", { ttlSec: 7 * 86_400 + 1 }],
    ["A guest's trust", "hour", "POST", "/v1/codes", { idleSec: 3601 }],
    ["A guest's trust", "day", "POST", "/v1/codes", { maxSec: 86_401 }],
    ["a relay's URL", "200", "POST", "/v1/relay/enable", { url: `http://127.0.0.1/${text(184)}` }],
    ["One wait", "45 s", "GET", `${there}/jobs/${JOB}?waitSec=46`],
    ["One wait", "45 s", "GET", `${there}/terminals/${TERMINAL}/output?timeoutMs=45001`],
    ["One wait", "45 s", "GET", "/v1/transfers/x?waitSec=46"],
    ["A command line", "120,000", "POST", `${there}/exec`, { command: text(120_001) }],
    ["A time-out", "24 days", "POST", `${there}/exec`, { command: "true", timeoutSec: 24 * 86_400 + 1 }],
    ["A job's name", "200", "POST", `${there}/jobs`, { command: "true", name: text(201) }],
    ["A job's name", "200", "POST", `${there}/jobs`, { command: "true", idempotencyKey: text(201) }],
    ["A page of a log", "1 MiB", "GET", `${there}/jobs/${JOB}/logs?maxBytes=${MIB + 1}`],
    ["A terminal's size", "1,000 columns", "POST", `${there}/terminals`, { cols: 1001 }],
    ["A terminal's size", "500 rows", "POST", `${there}/terminals`, { rows: 501 }],
    ["A terminal's size", "200", "POST", `${there}/terminals`, { title: text(201) }],
    ["`wait_for`", "1,000", "GET", `${there}/terminals/${TERMINAL}/output?waitFor=${text(1001)}`],
    ["A path", "32,768", "POST", `${there}/files/write`, { path: text(32_769), content: "" }],
    ["A path", "4,096", "POST", "/v1/transfers", { ...copy, destPath: text(4097) }],
    ["A path", "40 links", "GET", `${there}/files/read?path=link0`],
    ["A page of a file", "1 MiB", "GET", `${there}/files/read?path=x&maxBytes=${MIB + 1}`],
    ["Sources", "5,000", "POST", "/v1/transfers", { ...copy, sourcePaths: Array(5001).fill("a") }],
    ["Sources", "256 of", "POST", "/v1/transfers", { ...copy, exclude: Array(257).fill("a") }],
    ["Sources", "256 characters", "POST", "/v1/transfers", { ...copy, exclude: [text(257)] }],
    ["One search", "10,000", "GET", "/v1/audit?limit=10001"],
  ]) {
    await isRefused(t, what, figure, "invalid_argument", ...request);
  }
  t.match(await laptop.exec("atlas", "true #".padEnd(120_000, "x")), { exitCode: 0 }, "the limit itself is allowed");
  laptop.write("large/config.json", " ".repeat(MIB + 1));
  t.throws(() => loadSettings(laptop.path("large"), {}), {
    code: exactly("invalid_setting"),
    message: /over the limit/,
  });
});

t.test("sizes of requests", async (t) => {
  const claiming = (bytes) => [undefined, { headers: { "content-length": bytes, "content-type": "application/json" } }];
  for (const [what, figure, ...request] of [
    ["A URL", "16 KiB", "GET", `${there}/files/read?path=${text(16 * 1024)}`],
    ["A JSON body", "32 MiB", "POST", `${there}/exec`, ...claiming(32 * MIB + 1)],
    ["A JSON body", "2 MiB", "POST", `${there}/jobs`, { command: "true", stdin: text(2 * MIB) }],
    ["body of a write", "16 MiB", "POST", `${there}/files/write`, { path: "x", content: text(16 * MIB) }],
    ["body of a write", "2 MiB", "POST", `${there}/files/edit`, { path: "x", oldText: "x", newText: text(2 * MIB) }],
    ["A message on a stream", "1 MiB", "POST", `${there}/exec`, { command: "true", env: { LARGE: text(MIB) } }],
    ["Unread input", "512 KiB", "POST", `${there}/terminals/${TERMINAL}/input`, { data: text(MIB / 2 + 1) }],
  ]) {
    await isRefused(t, what, figure, "too_large", ...request);
  }
});

t.test("a JSON body is passed on whole, though much of it comes before the stream is open", async (t) => {
  for (const size of [70_000, 300_000, 1_500_000]) {
    await laptop.call("POST", `${there}/files/write`, { path: `${size}.txt`, content: text(size) });
    t.equal(atlas.read(`${size}.txt`).length, size);
  }
});

t.test("a caller that sends its whole body before it reads still gets the refusal", async (t) => {
  const { url, token } = laptop.daemon;
  const { host, hostname, port } = new URL(url);
  const body = Buffer.alloc(40 * MIB, " ");
  for (const [path, secret, status] of [
    [`${there}/files/write`, token, 413],
    [`${there}/exec`, token, 413],
    ["/v1/machines/absent/files/write", token, 404],
    [`${there}/exec`, "wrong", 401],
  ]) {
    const socket = connect({ host: hostname, port, allowHalfOpen: true }).on("error", () => {});
    const headers = [`Host: ${host}`, `Authorization: Bearer ${secret}`, `Content-Length: ${body.length}`];
    socket.write([`POST ${path} HTTP/1.1`, ...headers, "Connection: close", "", ""].join("\r\n"));
    t.error(await new Promise((resolve) => socket.write(body, resolve)), `${path}: the body is taken`);
    t.match(Buffer.concat(await socket.toArray()).toString(), new RegExp(`^HTTP/1.1 ${status} .*"suggestion"`, "s"));
  }
});

t.test("the depth of a tree", async (t) => {
  mkdirSync(laptop.path("deep", ...Array(256).fill("d")), { recursive: true });
  laptop.write("deep/shallow", "kept");
  const { transferId } = await laptop.call("POST", "/v1/transfers", {
    ...copy,
    sourcePaths: ["deep"],
    recursive: true,
  });
  t.match(await laptop.call("GET", `/v1/transfers/${transferId}?waitSec=20`), {
    status: "failed",
    error: { code: exactly("too_large"), message: /more than 256 folders deep/ },
  });
  t.equal(atlas.read("deep/shallow"), "kept");
});

t.test("requests in progress", async (t) => {
  const liar = await startLiar(t, laptop);
  const held = [];
  liar.lie = (stream) => held.push(stream);
  const request = ["GET", `/v1/machines/${liar.id}/jobs`];
  const crowd = Array.from({ length: 1024 }, () => laptop.error(...request));
  // QUIC hands back the places of finished streams in batches, so a few may be missing.
  await until("the link to fill", () => held.length > 1024 - 16);
  await isRefused(t, "In progress, to one machine", "1,024", "cap_reached", ...request);
  liar.lie = (stream) => stream.destroy();
  held.forEach(liar.lie);
  await Promise.all(crowd);
});

t.test("counts", async (t) => {
  const liar = await startLiar(t, laptop);
  const stalled = ["POST", "/v1/transfers", { ...copy, sourceMachine: liar.id, destMachine: "local" }];
  for (let i = 0; i < 32; i++) await laptop.call(...stalled);
  await isRefused(t, "Running transfers", "32", "cap_reached", ...stalled);

  await Promise.all(Array.from({ length: 100 }, () => laptop.call("POST", "/v1/invites", {})));
  await isRefused(t, "Unused codes", "100", "cap_reached", "POST", "/v1/codes", {});

  // One process stands in for every keeper, since 320 real ones would take gigabytes.
  const keeper = spawn("sleep", ["600"], { detached: true, stdio: "ignore" });
  t.teardown(() => keeper.kill());
  const [holder, owner] = [identify(keeper.pid), laptop.id];
  const record = JSON.stringify({
    supervisor: holder,
    host: holder,
    owner,
    ownerName: "laptop",
    name: null,
    title: "",
    kind: "agent",
    command: "sleep",
    cwd: "/",
    socket: "socket",
    gpuIndex: null,
    startedAt: Date.now(),
    createdAt: Date.now(),
  });
  for (let i = 0; i < 256; i++) atlas.write(`.mesh/jobs/job-${String(i).padStart(12, "a")}/job.json`, record);
  for (let i = 0; i < 64; i++) atlas.write(`.mesh/terminals/${TERMINAL.slice(0, -2)}${i + 10}/terminal.json`, record);
  await isRefused(t, "Running jobs", "256", "cap_reached", "POST", `${there}/jobs`, { command: "true" });
  await isRefused(t, "Running terminals", "64", "cap_reached", "POST", `${there}/terminals`, {});
});
