import { once } from "node:events";
import t from "tap";
import { messageFrame } from "../../dist/daemon/base/frames.js";
import { DaemonClient } from "../../dist/daemon/client/client.js";
import { followExec } from "../../dist/daemon/features/exec/frames.js";
import { SessionFrame } from "../../dist/daemon/features/ssh-sessions/frames.js";
import { IN_PROCESS } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { sshFrom } from "../support/ssh.js";
import { untilGone } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
const { ssh, start } = sshFrom(laptop);
const allow = (...capabilities) => atlas.call("PATCH", "/v1/access/laptop", { capabilities });

/** ssh adds a line of its own when a connection closes. */
function failsWith(t, { code, stderr }, pattern) {
  const lines = stderr.split(/\r?\n/).filter((line) => line && !/^Connection (to \S+ )?closed/.test(line));
  t.same({ code, count: lines.length }, { code: 255, count: 1 }, `${pattern}: one line, and 255`, { stderr });
  t.match(lines[0], pattern);
}

async function startSleeper(...options) {
  const client = start("ssh", [...options, "atlas.mesh", "echo pid=$$.; sleep 60"]);
  const [, pid] = await client.waitFor(/pid=(\d+)\./);
  return { client, pid: Number(pid) };
}

t.test("what cannot be run", needs("ssh"), async (t) => {
  failsWith(t, await ssh("-N", "nowhere.mesh"), /^mesh: .*nowhere.*mesh ls/);
  failsWith(t, await start("ssh", ["atlas.mesh", "x".repeat(120_001)], { input: "" }).done, /^mesh: .*command/);
  const persisting = ["-o", "ControlPersist=1", "-o", "ControlMaster=auto", "-S", laptop.path("master")];
  t.match(await ssh(...persisting, "nowhere.mesh", "true"), { code: 255, stderr: /mesh: .*nowhere/ });
});

t.test("a signal reaches the program past input that it does not read", async (t) => {
  const opening = messageFrame(SessionFrame.start, { command: "sleep 60" });
  const stream = await new DaemonClient(laptop.meshHome).stream(
    "GET /v1/ssh/command",
    {},
    { machine: "atlas", opening },
  );
  const outcome = followExec(stream, "atlas", { output() {} });
  await once(stream, "data");
  stream.write(Buffer.concat([Buffer.of(SessionFrame.stdin, 0, 0x30, 0, 0), Buffer.alloc(0x300000)]));
  stream.write(messageFrame(SessionFrame.signal, { signal: "SIGUSR1" }));
  t.equal((await outcome).signal, "SIGUSR1");
  stream.destroy();
});

t.test("bytes that are not SSH end the bridge", async (t) => {
  const { code, stdout } = await laptop.start(["ssh-proxy", "atlas"], { input: "GET / HTTP/1.1\r\n" }).done;
  t.equal(code, 255);
  t.match(stdout, "does not speak SSH 2.0");
});

t.test("grants hold for each session", needs("ssh"), async (t) => {
  const piped = await startSleeper();
  const orphan = await startSleeper();
  const onTerminal = await startSleeper("-tt");
  orphan.client.kill("SIGKILL");
  await orphan.client.done;

  await allow("exec");
  failsWith(t, await onTerminal.client.done, /^mesh: .*cut short.*terminal capability/);
  await untilGone(onTerminal.pid);
  failsWith(t, await ssh("-tt", "atlas.mesh", "true"), /^mesh: .*terminal capability/);

  await allow("forward");
  failsWith(t, await piped.client.done, /^mesh: .*cut short.*exec capability/);
  await Promise.all([untilGone(piped.pid), untilGone(orphan.pid)]);
  failsWith(t, await ssh("atlas.mesh", "true"), /^mesh: .*exec capability/);
  await allow("exec");
});

t.test("a daemon that stops", needs("ssh"), async (t) => {
  const { client, pid } = await startSleeper();
  await atlas.down();
  failsWith(t, await client.done, /^mesh: .*atlas was stopped/);
  await untilGone(pid);
  failsWith(t, await ssh("atlas.mesh", "true"), /^mesh: .*atlas (is offline|was stopped)/);
  await laptop.down();
  failsWith(t, await ssh("atlas.mesh", "true"), /^mesh: .*mesh up/);
});
