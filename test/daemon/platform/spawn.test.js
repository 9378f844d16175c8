import { readdirSync } from "node:fs";
import { text } from "node:stream/consumers";
import t from "tap";
import { DaemonClient } from "../../../dist/daemon/client/client.js";
import { spawnCommand } from "../../../dist/daemon/platform/spawn.js";
import { exactly } from "../../support/exactly.js";
import { Machine, must } from "../../support/machine.js";
import { needs, needsLinux } from "../../support/needs.js";

const box = new Machine(t, "box");
await must(box, "mesh up --name box 99</dev/null");
box.write("it's here/.keep", "");
const launch = { program: "/bin/sh", args: [], cwd: box.home, env: {} };

async function run(changes) {
  const { stdin, stdout, stderr, ended } = await spawnCommand({ ...launch, ...changes }, false);
  stdin.end();
  const [output, errors, { exitCode }] = await Promise.all([text(stdout), text(stderr), ended]);
  return { output, errors, exitCode };
}

t.test("a command starts clean, leads a session, and has real pipes", needsLinux, async (t) => {
  const command = `pwd; ls /proc/$$/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status
    [ $(ps -o sid= $$) = $$ ] && echo leader; cat /dev/stdin; echo 'é "$x"' >/dev/stderr`;
  const none = "0".repeat(16);
  const lines = [box.path("it's here"), 0, 1, 2, `SigBlk:\t${none}`, `SigIgn:\t${none}`, "leader", "typed"].join("\n");
  for (const mergeOutput of [false, true]) {
    const { stdout, stderr } = await box.exec("local", command, { cwd: "it's here", stdin: "typed", mergeOutput });
    t.strictSame([stdout, stderr], mergeOutput ? [`${lines}é "$x"\n`, ""] : [lines, 'é "$x"\n']);
  }
});

t.test("every end is told as it was", needsLinux, async (t) => {
  for (const [command, exitCode, signal] of [
    ["exit 255", 255, null],
    ["exit 143", 143, null],
    ["kill -TERM $$", 143, "SIGTERM"],
    ["ulimit -c 0; kill -ABRT $$", 134, "SIGABRT"],
    ["kill -34 $$", 162, "SIG34"],
    ["kill -64 $$", 192, "SIG64"],
    ["(sleep 0.1; kill -CONT $$) & kill -STOP $$; exit 5", 5, null],
  ]) {
    t.has(await box.exec("local", command), { status: "exited", exitCode, signal }, command);
  }
  const jobId = await box.ok("job", "start", "local", "kill -40 $$");
  t.has(await box.call("GET", `/v1/machines/local/jobs/${jobId}?waitSec=20`), { exitCode: 168, signal: "SIG40" });
  t.equal((await box.mesh("exec", "local", "kill -34 $$")).code, 162);
});

t.test("a program is found on its own PATH, and a script needs no #! line", needsLinux, async (t) => {
  box.write("bin/plain", 'echo "$1" "$V"', { mode: 0o755 });
  const changes = { program: "plain", args: ["a b 😀"], env: { PATH: box.path("bin"), V: "x=y\nz" } };
  t.strictSame(await run(changes), { output: "a b 😀 x=y\nz\n", errors: "", exitCode: 0 });
});

t.test("a start that fails says why, runs nothing and leaks nothing", needsLinux, async (t) => {
  await run({});
  const descriptors = () => readdirSync("/proc/self/fd").length;
  const before = descriptors();
  for (const [changes, cause] of [
    [{ program: "/nowhere" }, "ENOENT"],
    [{ program: "sh" }, "ENOENT"],
    [{ program: box.write("unrunnable", "") }, "EACCES"],
    [{ cwd: "/nowhere" }, "ENOENT"],
    [{ args: ["-c", "x".repeat(200_000)] }, "E2BIG"],
    [{ args: ["-c", "touch ran\0; rest"] }, "EINVAL"],
    [{ args: ["-c", ": >ran"], env: { A: "b\0c" } }, "EINVAL"],
  ]) {
    await t.rejects(run(changes), { code: exactly("spawn_failed"), message: new RegExp(cause) }, cause);
  }
  t.notOk(readdirSync(box.home).includes("ran"));
  t.ok(descriptors() <= before);
});

t.test("a shortage of descriptors at the first command does not last", needs("prlimit"), async (t) => {
  const short = await new Machine(t, "short").up();
  const client = new DaemonClient(short.meshHome);
  const exec = (command) => client.call("POST /v1/machines/:machine/exec", { machine: "local", command });
  // This connection stays open, and the profile has been read once a job can start.
  await client.call("POST /v1/jobs", { command: "true" }, { machine: "local" });
  await must(short, `prlimit --pid ${short.daemon.pid} --nofile=3:`);
  await t.rejects(exec("true"), { code: exactly("spawn_failed"), message: /EMFILE/ });
  await must(short, `prlimit --pid ${short.daemon.pid} --nofile=1024:`);
  t.has(await exec("echo x >/dev/stderr; kill -34 $$"), { stderr: "x\n", exitCode: 162 });
});

t.test("without the optional package commands still run, and the doctor says what is lost", needsLinux, async (t) => {
  const findings = async () => JSON.parse((await box.mesh("doctor", "--json")).stdout).checks;
  t.notMatch(JSON.stringify(await findings()), /koffi/);
  await box.ok("down");
  const preload = new URL("../../support/without-koffi.cjs", import.meta.url);
  await box.up({ env: { NODE_OPTIONS: `--import=${preload}` } });
  t.has(await box.exec("local", "cat; echo e >&2; kill -TERM $$", { stdin: "in" }), {
    stdout: "in",
    stderr: "e\n",
    exitCode: 143,
    signal: "SIGTERM",
  });
  t.has(await box.exec("local", "echo o; echo e >&2", { mergeOutput: true }), { stdout: "o\ne\n", stderr: "" });
  t.match(JSON.stringify(await findings()), /koffi/);
});
