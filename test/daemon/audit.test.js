import { readdirSync, rmSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { TRANSCRIPTS } from "../../dist/daemon/features/terminals/server/transcripts.js";
import { Audit } from "../../dist/daemon/state/audit.js";
import { IN_PROCESS, override } from "../support/in-process.js";
import { scratch, startMachines } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { sshFrom } from "../support/ssh.js";
import { until } from "../support/wait.js";

const MIB = 1024 * 1024;
const { host, guest } = await startMachines(t, ["host", "guest"], IN_PROCESS);
await guest.call("POST", "/v1/trust", { code: (await host.call("POST", "/v1/codes", {})).code });
const api = "/v1/machines/host";
const trail = async () => (await host.call("GET", "/v1/audit?limit=10000")).entries;
const read = (path) => guest.error("GET", `${api}/files/content?path=${path}`);
const recorded = (name) => until(name, async () => (await trail()).find(({ detail }) => detail.path?.endsWith(name)));

t.test("following a job or a terminal is one entry", async (t) => {
  const { jobId } = await guest.call("POST", `${api}/jobs`, {
    command: "for i in $(seq 20); do echo; sleep .05; done",
  });
  await guest.ok("job", "logs", "-f", "host", jobId);
  const { id } = await guest.call("POST", `${api}/terminals`, { command: "true" });
  for (let i = 0; i < 5; i++) {
    await guest.call("GET", `${api}/jobs/${jobId}`);
    await guest.call("GET", `${api}/terminals/${id}/output`);
  }
  await host.call("GET", `/v1/machines/local/jobs/${jobId}/logs`);
  await read("followed");
  await recorded("followed");
  const reads = (await trail()).filter(({ action }) => /^(job.logs|job.status|terminal.read)$/.test(action));
  t.strictSame(reads.map(({ machine, action }) => `${machine} ${action}`).sort(), [
    "guest job.logs",
    "guest job.status",
    "guest terminal.read",
    "host job.logs",
  ]);
});

t.test("an entry names the client that the calling machine reports", async (t) => {
  const since = new Date().toISOString();
  const run = (command, client) =>
    guest.api("POST", `${api}/exec`, { command }, { headers: { "mesh-client": client } });
  await guest.ok("exec", "host", ": cli");
  await run(": none");
  await run(": odd", "root");
  await run(": mcp", `mcp:${encodeURIComponent(`é\n${"x".repeat(100)}`)}`);
  await host.ok("rename", "host", "renamed");
  await host.call("PATCH", "/v1/machines/renamed", { name: "host" });
  const clients = async (query) =>
    (await host.call("GET", `/v1/audit?since=${since}&${query}`)).entries
      .filter(({ outcome }) => outcome !== "started")
      .map(({ action, client }) => `${action} ${client}`);
  const mcp = `exec mcp:é\\u000a${"x".repeat(57)}`;
  t.strictSame(await clients(""), ["exec cli", "exec rest", "exec rest", mcp, "rename cli", "rename rest"]);
  t.strictSame(await clients("client=mcp"), [mcp]);
  t.equal((await trail()).find(({ action }) => action === "trust").client, "rest");
});

t.test("what was done from here is recorded here, without secrets", async (t) => {
  const since = new Date().toISOString();
  await guest.mesh("exec", "host", "exit 3 # token=abc");
  await guest.exec("host", "cat", { stdin: "private", env: { A: "private" } });
  await guest.call("POST", `${api}/files/write`, { path: "note", content: "private" });
  await guest.error("POST", `${api}/jobs`, { command: "id", elevated: true });
  await guest.exec("local", "true");
  const { entries } = await guest.json("audit", "--outgoing", "--on", "host", "--since", since);
  t.strictSame(
    entries.map(({ on, client, action, outcome, detail }) => [`${on} ${client} ${action} ${outcome}`, detail]),
    [
      ["host cli exec started", { command: "exit 3 # token=[hidden]" }],
      ["host cli exec exited", { command: "exit 3 # token=[hidden]", exitCode: 3 }],
      ["host rest exec started", { command: "cat" }],
      ["host rest exec exited", { command: "cat", exitCode: 0 }],
      ["host rest file.write ok", { path: "note" }],
      ["host rest job.start refused", { command: "id", elevated: true }],
    ],
  );
  t.strictSame((await guest.call("GET", "/v1/audit?outgoing=true&machine=other")).entries, []);
});

t.test("members read each other's trails and a guest's transcripts, and a guest reads neither", async (t) => {
  const { laptop } = await startMachines(t, ["laptop"], IN_PROCESS);
  await host.admit(laptop);
  await laptop.sees("host");
  const { entries, failures } = await laptop.json("audit", "--on", "@all", "--since", "yesterday", "-n", "1000");
  t.strictSame([[...new Set(entries.map(({ on }) => on))].sort(), failures], [["host", "laptop"], []]);
  t.match(await guest.mesh("audit", "--on", "host"), { code: 1, stdout: /^$/, stderr: /only to members/ });

  const follower = laptop.start(["audit", "--on", "host", "-f", "guest"]);
  const open = (machine) => machine.call("POST", `${api}/terminals`, { command: "echo seen", kind: "person" });
  const [guests, owners] = await Promise.all([open(guest), open(laptop)]);
  await follower.waitFor(new RegExp(`guest on host {2}terminal.open .*transcript="mesh terminal log ${guests.id}"`));
  follower.kill();
  const transcriptOf = ({ id }) => `${api}/terminals/${id}/transcript`;
  await laptop.call("GET", `${api}/terminals/${guests.id}/output?waitFor=seen&timeoutMs=30000`);
  await guest.call("DELETE", `${api}/terminals/${guests.id}`);
  t.match(await laptop.call("GET", transcriptOf(guests)), { content: "seen\r\n" });
  t.equal((await guest.error("GET", transcriptOf(guests))).code, "not_permitted");
  t.equal((await laptop.error("GET", transcriptOf(owners))).code, "not_found", "a member's own shell has none");

  await t.test("a guest's ssh terminal has one too", needs("ssh"), async (t) => {
    await sshFrom(guest).ssh("-tt", "host.mesh", "echo over ssh");
    const { client, detail } = (await trail()).findLast(({ detail }) => detail.ssh);
    const page = await laptop.call("GET", transcriptOf({ id: detail.transcript.split(" ").at(-1) }));
    t.strictSame([client, page.content], ["ssh", "over ssh\r\n"]);
  });
  override(t, { keepMs: -1 }, TRANSCRIPTS);
  t.equal((await laptop.error("GET", transcriptOf(guests))).code, "not_found");
  await host.call("PATCH", "/v1/access/laptop", { capabilities: ["files.read"] });
  t.equal((await laptop.error("GET", transcriptOf(guests))).code, "capability_denied");
});

t.test("a guest past its quota adds nothing to the trail, and what it does is still shown", async (t) => {
  const long = "folder/".repeat(560);
  for (let i = 0; i < 30; i++) await Promise.all(Array.from({ length: 12 }, () => read(`${long}${i}`)));
  await read(`${long}last`);
  t.equal((await recorded("last")).detail.overflow, true);
  t.ok(statSync(host.path(".mesh/logs/audit.jsonl")).size < 1.1 * MIB);
  const times = (await trail()).map(({ time }) => time);
  t.strictSame(times, times.toSorted());
});

t.test("no flood, by however many keys, pushes out the trail or another group's overflow", async (t) => {
  const home = scratch(t);
  const audit = new Audit(home, { id: "self", name: "self" });
  const flood = (group, keys, count) => {
    const detail = { path: "\0".repeat(4000), cwd: "\0".repeat(4000) };
    for (let i = 0; i < count; i++) audit.recordPeer(group, { id: `${i % keys}`, name: "x" }, "flood", "ok", detail);
  };
  audit.recordPeer("guests", { id: "0", name: "x" }, "first", "ok", {});
  flood("members", 10, 200);
  audit.recordPeer("members", { id: "0", name: "x" }, "late", "ok", {
    path: "\0".repeat(4000),
    cwd: "\0".repeat(4000),
  });
  flood("guests", 100, 3000);
  flood("strangers", 1000, 1000);
  audit.recordCounts();

  const others = [];
  for await (const entry of audit.entries()) if (entry.action !== "flood") others.push(entry);
  t.match(others.slice(0, 3), [{ action: "first" }, { action: "late", detail: { overflow: true } }, {}]);
  const counted = others.slice(2).reduce((sum, { detail }) => sum + detail.flood, 0);
  t.ok(counted > 3900 && counted < 4200 && others.length < 32, `${counted} are counted in ${others.length} entries`);
  const sizes = readdirSync(join(home, "logs")).map((name) => statSync(join(home, "logs", name)).size);
  t.ok(sizes.reduce((a, b) => a + b) < 24 * MIB);
});

t.test("the trail and the log go on after they are deleted or emptied, and say so", async (t) => {
  for (const harm of [
    () => rmSync(host.path(".mesh/logs"), { recursive: true }),
    () => rmSync(host.path(".mesh/logs/audit.jsonl")),
    () => truncateSync(host.path(".mesh/logs/audit.jsonl")),
  ]) {
    harm();
    await host.call("POST", "/v1/screen/off");
    t.strictSame(
      (await trail()).map(({ action }) => action),
      ["audit.lost", "screen.off"],
    );
  }
  await host.down();
  t.match(host.read(".mesh/logs/daemon.log"), /was deleted.*"stopped"/s);
});
