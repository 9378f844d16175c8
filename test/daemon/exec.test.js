import t from "tap";
import { FrameDecoder, messageFrame, parseMessage } from "../../dist/daemon/base/frames.js";
import { ExecFrame } from "../../dist/daemon/features/exec/frames.js";
import { exactly } from "../support/exactly.js";
import { Machine, startFleet } from "../support/machine.js";
import { isAlive, until, untilGone } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);

t.test("the result has both streams, the exit code and the machine", async (t) => {
  const command = "cat; echo $V >&2; exit 3";
  const { durationMs, ...result } = await laptop.exec("atlas", command, { stdin: "ü in", env: { V: "v" } });
  t.type(durationMs, "number");
  t.strictSame(result, {
    machineId: atlas.id,
    command,
    status: "exited",
    exitCode: 3,
    signal: null,
    stdout: "ü in",
    stderr: "v\n",
    truncated: false,
    stdoutOmittedBytes: 0,
    stderrOmittedBytes: 0,
  });
  t.match(await laptop.exec("atlas", "kill -9 $$"), { status: "exited", exitCode: 137, signal: "SIGKILL" });
  t.equal((await laptop.exec("atlas", "wc -c", { stdin: "x".repeat(3_000_000) })).stdout.trim(), "3000000");
});

t.test("release 0.3.0's request to keep the stream is ignored, and its command runs", async (t) => {
  const KEEP = 23;
  const headers = { connection: "upgrade", upgrade: "mesh-stream" };
  const { socket } = await laptop.api("GET", "/v1/machines/atlas/exec/stream", undefined, { headers });
  const start = messageFrame(ExecFrame.start, { command: "echo ran; exit 3" });
  socket.write(Buffer.concat([messageFrame(KEEP), start, messageFrame(ExecFrame.stdinEnd)]));
  const frames = new Map();
  const decoder = new FrameDecoder((type, payload) => frames.set(type, payload));
  for await (const chunk of socket) decoder.push(chunk);
  t.strictSame([...frames.keys()], [ExecFrame.started, ExecFrame.stdout, ExecFrame.exit], "it is not agreed to");
  t.equal(String(frames.get(ExecFrame.stdout)), "ran\n");
  t.has(parseMessage(frames.get(ExecFrame.exit)), { status: "exited", exitCode: 3 });
});

t.test("mergeOutput keeps the order of writes", async (t) => {
  const result = await laptop.exec("atlas", "for i in $(seq 200); do echo o$i; echo e$i >&2; done", {
    mergeOutput: true,
  });
  t.equal(result.stdout, Array.from({ length: 200 }, (_, i) => `o${i + 1}\ne${i + 1}\n`).join(""));
  t.equal(result.stderr, "");
});

t.test("long output keeps its start and end, and counts the rest", async (t) => {
  const result = await laptop.exec("atlas", "echo first; yes 😀😀 | head -c 9000000; echo last");
  const [start, count, end] = result.stdout.split(/\n\[\.\.\. (\d+) bytes left out \.\.\.\]\n/);
  t.ok(result.truncated);
  t.ok(start.startsWith("first\n") && end.endsWith("😀\nlast\n"));
  t.ok(Buffer.byteLength(result.stdout) <= 1024 * 1024 && Buffer.byteLength(result.stdout) > 1024 * 1023);
  t.equal(Number(count), result.stdoutOmittedBytes);
  t.equal(Buffer.byteLength(start + end) + result.stdoutOmittedBytes, 9_000_011);
  t.notMatch(result.stdout, /\uFFFD/);
  t.match(await laptop.exec("atlas", "head -c 1000 /dev/zero", { maxOutputBytes: 1000 }), { truncated: false });
  t.match(await laptop.exec("atlas", "head -c 1001 /dev/zero", { maxOutputBytes: 1000 }), { truncated: true });
});

t.test("a character split between writes stays one character", async (t) => {
  t.equal((await laptop.exec("atlas", String.raw`printf '\xf0\x9f'; sleep 0.1; printf '\x98\x80'`)).stdout, "😀");
});

t.test("a time-out returns the output so far", async (t) => {
  t.match(await laptop.exec("atlas", "echo so far; sleep 300 | cat", { timeoutSec: 1 }), {
    status: "timed_out",
    exitCode: null,
    stdout: "so far\n",
  });
});

t.test("a caller that hangs up ends the command", async (t) => {
  const controller = new AbortController();
  const call = laptop.api("POST", "/v1/machines/atlas/exec", { command: "echo $$ >pid; exec sleep 300" }, controller);
  const pid = await atlas.pidFrom("pid");
  controller.abort();
  await t.rejects(call);
  await untilGone(pid);
});

t.test("hundreds of commands share one connection", async (t) => {
  const connections = () => laptop.read(".mesh/logs/daemon.log").match(/"connected"/g).length;
  const before = connections();
  for (let round = 0; round < 3; round++) {
    const numbers = Array.from({ length: 130 }, (_, i) => `${round}-${i}`);
    const results = await Promise.all(numbers.map((number) => laptop.exec("atlas", `echo ${number}`)));
    t.strictSame(
      results.map(({ stdout }) => stdout.trim()),
      numbers,
    );
  }
  t.equal(connections(), before);
});

t.test("commands get the login environment, once, and none of the daemon's", async (t) => {
  const box = new Machine(t, "box", { env: { API_SECRET: "hunter2", LANG: "C" } });
  box.write(
    ".bash_profile",
    'echo chatter; echo noise >&2; echo read >>"$HOME/reads"; export PATH="$HOME/bin:$PATH" MULTI="a\nb"',
  );
  box.write(".bashrc", "echo more chatter");
  box.write("bin/mine", "#!/bin/sh\necho mine", { mode: 0o755 });
  await box.up();
  t.match(await box.exec("local", 'mine; echo "$HOME $MULTI"; locale charmap'), {
    stdout: new RegExp(`^mine\n${box.home} a\nb\nUTF-8\n$`),
    stderr: /^$/,
  });
  t.notMatch((await box.exec("local", "env")).stdout, /hunter2|MESH_|NODE_CHANNEL/);
  t.equal(box.read("reads"), "read\n");

  box.write(".bash_profile", "export ADDED=later");
  t.equal((await box.exec("local", "echo $ADDED")).stdout, "later\n", "a changed profile is read again");
  box.write(".bash_profile", "exit 1");
  t.equal((await box.exec("local", "ls -d /")).stdout, "/\n", "a broken profile leaves a basic environment");
});

t.test("a lost link gives the output so far and an unknown outcome", async (t) => {
  const command = (name) => `echo $$ >${name}; echo ran >>${name}.runs; echo so far; exec sleep 300`;
  const buffered = laptop.exec("atlas", command("rest"));
  const streamed = laptop.start(["exec", "atlas", command("cli")]);
  await streamed.waitFor(/so far/);
  const pids = [await atlas.pidFrom("rest"), await atlas.pidFrom("cli")];
  await until("both to have written", () => atlas.read("rest.runs"));
  await laptop.exec("atlas", "sleep 0.1");
  await atlas.kill();
  for (const pid of pids) await untilGone(pid);
  await atlas.up();

  t.match(await buffered, { status: "unknown", exitCode: null, stdout: "so far\n", reason: /Lost contact with atlas/ });
  t.match(await streamed.done, { code: 255, stdout: "so far\n", stderr: /outcome is unknown/ });
  await laptop.ok("exec", "atlas", "true");
  t.equal(atlas.read("rest.runs") + atlas.read("cli.runs"), "ran\nran\n", "nothing ran twice");
});

t.test(
  "a killed daemon's commands end at once, by force if need be, and what they had left behind stays",
  async (t) => {
    const left = Number((await laptop.exec("atlas", "sleep 300 >/dev/null 2>&1 & echo $!")).stdout);
    t.teardown(() => process.kill(left));
    const stubborn = laptop.exec("atlas", "trap '' TERM HUP; sleep 300 & echo $! >stubborn; wait");
    const polite = laptop.exec("atlas", "trap 'echo tidied >tidy; exit' TERM; sleep 300 & echo $$ >polite; wait");
    const pids = [await atlas.pidFrom("stubborn"), await atlas.pidFrom("polite")];
    await laptop.exec("atlas", "true");
    await atlas.kill();
    for (const pid of pids) await untilGone(pid);
    t.equal(atlas.read("tidy"), "tidied\n");
    t.ok(isAlive(left));
    await atlas.up();
    t.match(await Promise.all([stubborn, polite]), [{ status: "unknown" }, { status: "unknown" }]);
    await laptop.ok("exec", "atlas", "true");
  },
);

t.test("a stopping daemon ends its commands, and is then refused", async (t) => {
  const child = laptop.start(["exec", "atlas", "echo $$ >stopped; exec sleep 300"]);
  const pid = await atlas.pidFrom("stopped");
  await atlas.ok("down");
  t.match(await child.done, { code: 255, stderr: /daemon on atlas was stopped/ });
  await untilGone(pid);

  const error = await laptop.error("POST", "/v1/machines/atlas/exec", { command: "true" });
  t.match(error, { code: exactly("machine_offline"), message: /last seen \d+ seconds? ago/ });
});
