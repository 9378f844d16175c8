import { setMaxListeners } from "node:events";
import { symlinkSync } from "node:fs";
import t from "tap";
import { needsFuse, privateMounts } from "../support/dead-mount.js";
import { Machine, scratch } from "../support/machine.js";
import { untilGone } from "../support/wait.js";

const at = (route, path) => `/v1/machines/b/${route}?${new URLSearchParams({ path })}`;

/** Every way in which a caller names a path. */
const requestsFor = (folder) => [
  ["GET", at("files", folder)],
  ["GET", at("files/read", `${folder}/file`)],
  ["GET", at("files/content", `${folder}/file`)],
  ["POST", "/v1/machines/b/files/write", { path: `${folder}/new`, content: "x" }],
  ["POST", "/v1/machines/b/files/edit", { path: `${folder}/file`, oldText: "a", newText: "b" }],
];
const startsIn = (folder) => [
  ["POST", "/v1/machines/b/exec", { command: "true", cwd: folder }],
  ["POST", "/v1/machines/b/jobs", { command: "true", cwd: folder }],
  ["POST", "/v1/machines/b/terminals", { cwd: folder }],
  ["POST", "/v1/machines/b/terminals", { shell: `${folder}/sh` }],
  ["POST", "/v1/machines/b/terminals", { shell: "sh", env: { PATH: folder } }],
];

t.test("mounts that never answer", needsFuse, async (t) => {
  const { prefix, deadMount } = await privateMounts(t);
  const a = new Machine(t, "a");
  const b = new Machine(t, "b", { prefix, env: { MESH_HOME: `${scratch(t)}/state` } });
  b.meshHome = b.env.MESH_HOME;
  await Promise.all([a.up(), b.up({ env: { MESH_TEST_TIMEOUTS: JSON.stringify({ diskCall: 3000 }) } })]);
  await a.admit(b);
  await a.sees("b");
  await deadMount(t, b.path("dead"));
  await deadMount(t, b.path("cached"), { cached: true });
  symlinkSync("dead", b.path("link"));
  b.write("sound", "text");

  const kinds = [...requestsFor("link"), ...requestsFor("cached"), ...startsIn(b.path("dead"))];
  const hung = Array.from({ length: 14 }, () => kinds.map((request) => a.error(...request))).flat();
  const cancel = new AbortController();
  setMaxListeners(0, cancel.signal);
  const cancelled = kinds.map(([method, path, body]) => a.api(method, path, body, cancel).catch(({ name }) => name));

  async function requireWorking(when) {
    t.equal((await a.exec("b", "echo ${UV_THREADPOOL_SIZE-ok}")).stdout, "ok\n", `a command runs ${when}`);
    await a.call("POST", "/v1/machines/b/files/write", { path: "sound", content: when });
    t.equal(String((await a.api("GET", at("files/content", "sound"))).bytes), when, "other files work");
    t.ok(await b.call("POST", "/v1/invites", {}), "trust is saved");
  }
  await requireWorking("while 200 requests hang");
  cancel.abort();
  await Promise.all(cancelled);
  const errors = await Promise.all(hung);
  t.strictSame([...new Set(errors.map(({ code }) => code))], ["io_failed"], "each ends with an error");
  t.strictSame(
    errors.filter(({ message }) => !/did not answer/.test(message)),
    [],
    "that names the cause",
  );
  await requireWorking("after they have failed");
  const { entries } = await a.call("GET", at("files", "~"));
  t.equal(entries.find(({ name }) => name === "dead").size, null, "the folder above is still listed");

  await deadMount(t, b.home);
  t.equal((await a.call("GET", "/v1/machines/b/system")).disk, null, "status answers with a dead home folder");
  t.equal((await a.exec("b", "echo ok", { cwd: "/", env: { BASH_ENV: "" } })).stdout, "ok\n");

  const { pid } = b.daemon;
  await b.call("POST", "/v1/daemon/stop");
  await untilGone(pid);
  t.pass("the daemon stops by itself");
});

t.test("a mount that dies after it was checked does not block the start of a command", needsFuse, async (t) => {
  const { prefix, deadMount } = await privateMounts(t);
  const env = { MESH_TEST_TIMEOUTS: JSON.stringify({ diskCall: 1000 }) };
  const box = new Machine(t, "box", { prefix, env });
  await deadMount(t, box.path("dead"));
  const platform = new URL("../../dist/daemon/platform", import.meta.url);
  const script = `import { exitProcess } from "${platform}/exit.js";
    import { spawnCommand } from "${platform}/spawn.js";
    const launch = { program: "/bin/true", args: [], cwd: ${JSON.stringify(box.path("dead/folder"))}, env: {} };
    await spawnCommand(launch, false).catch(({ code }) => console.log(code));
    exitProcess(0);`;
  await box.spawn([process.execPath, "--input-type=module", "-e", script]).waitFor(/io_failed/);
  t.pass("it fails at the deadline");
});
