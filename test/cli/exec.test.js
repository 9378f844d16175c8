import { createHash, randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import t from "tap";
import { startFleet } from "../support/machine.js";
import { needs, needsLinux } from "../support/needs.js";
import { isAlive, memoryOf, until, untilGone } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);
const sha = (bytes) => createHash("sha256").update(bytes).digest("hex");
/** More than fits between the two programs. Linux lets a loopback connection hold 36 MiB, and a stream holds 8 MiB. */
const BUFFERED_BYTES = 64 * 1024 * 1024;

for (const [machine, target] of [
  ["atlas", atlas],
  ["local", laptop],
]) {
  t.test(`on ${machine}`, async (t) => {
    t.match(await laptop.mesh("exec", machine, "pwd"), { code: 0, stdout: `${target.home}\n` }, "starts at home");

    const bytes = randomBytes(700_000);
    const echoed = await laptop.start(["exec", machine, "tee /dev/stderr"], { input: bytes }).done;
    t.equal(sha(echoed.bytes), sha(bytes), "stdout is byte-exact");
    t.equal(sha(echoed.errorBytes), sha(bytes), "and so is stderr, which can be opened by name");

    for (const [command, code] of [
      ["exit 23", 23],
      ["kill -TERM $$", 143],
      ["kill -KILL $$", 137],
      ["no-such-program", 127],
      ["exec >&-; sleep 0.2; exit 24", 24],
    ]) {
      t.equal((await laptop.mesh("exec", machine, command)).code, code, command);
    }
  });
}

t.test("everything after MACHINE is the shell's", async (t) => {
  t.equal(await laptop.ok("exec", "atlas", "echo", "--help", "--cwd", "--", "'a  b'"), "--help --cwd -- a  b");
  t.equal(await laptop.ok("exec", "ATLAS", "--", "echo", "hi"), "hi");
  t.equal(
    await laptop.ok("exec", "--cwd", "/", "--env", "A=x=$y", "--env", "B=", atlas.id.slice(0, 10), 'echo "$PWD $A$B"'),
    "/ x=$y",
  );
  t.equal((await laptop.mesh("exec", "atlas")).code, 2, "no command is wrong usage");
  t.equal((await laptop.mesh("exec", "--timeout", "soon", "atlas", "true")).code, 2);
});

t.test("stdin can be opened by name after its end has come", async (t) => {
  t.match(await laptop.start(["exec", "atlas", "sleep 0.2; cat /dev/stdin"], { input: "hi" }).done, {
    code: 0,
    stdout: "hi",
  });
});

t.test("a command that ignores its input still ends", async (t) => {
  t.match(await laptop.sh("set +o pipefail; yes | mesh exec atlas 'head -c 4'"), { code: 0, stdout: "y\ny\n" });
  t.equal((await laptop.start(["exec", "atlas", "true"]).done).code, 0, "also while stdin stays open");
});

t.test("mesh's own failures exit 255 and say what to do", async (t) => {
  t.match(await laptop.mesh("exec", "--cwd", "/no/where", "atlas", "true"), {
    code: 255,
    stderr: /\/no\/where does not exist.*\nGive a folder/,
  });
  t.match(await laptop.mesh("exec", "atlsa", "true"), {
    code: 255,
    stderr: /No machine is known as "atlsa".*atlas.*\n.*mesh ls/,
  });
  const { hostname } = await laptop.sees("atlas");
  t.match(await laptop.mesh("exec", hostname, "true"), {
    code: 255,
    stderr: /fits more than one machine: laptop .*, atlas/,
  });
});

t.test("a background process neither delays the return nor dies of it", async (t) => {
  const result = await laptop.mesh(
    "exec",
    "atlas",
    "(until [ -e go ]; do sleep 0.05; done; echo late; touch wrote) & echo hi",
  );
  t.match(result, { code: 0, stdout: /^hi\n$/ });
  atlas.write("go", "");
  await until("the background write", () => existsSync(atlas.path("wrote")));
});

t.test("a time-out ends the whole group and keeps the output so far", async (t) => {
  const result = await laptop.mesh(
    "exec",
    "--timeout",
    "1s",
    "atlas",
    "echo before; sh -c 'trap \"\" TERM; echo $$ >stubborn; exec sleep 300' | cat",
  );
  t.match(result, { code: 124, stdout: "before\n", stderr: /timed out after 1 s/ });
  await untilGone(await atlas.pidFrom("stubborn"));
});

for (const signal of ["SIGINT", "SIGKILL"]) {
  t.test(`${signal} to the caller ends the whole group`, async (t) => {
    const child = laptop.start(["exec", "atlas", `sh -c 'echo $$ >${signal}; exec sleep 300' | cat`]);
    const pid = await atlas.pidFrom(signal);
    t.ok(isAlive(pid));
    child.kill(signal);
    await untilGone(pid);
  });
}

t.test("a caller that dies behind a backlog of input is noticed", async (t) => {
  const child = laptop.start(["exec", "atlas", "echo $$ >backlog; exec sleep 300"]);
  child.stdin.write(Buffer.alloc(2 * BUFFERED_BYTES));
  const pid = await atlas.pidFrom("backlog");
  let [last, steady] = [0, 0];
  const written = () => child.stdin._handle.writeQueueSize;
  await until(
    "the input to back up",
    () => ([last, steady] = [written(), written() === last ? steady + 1 : 0])[1] > 12,
  );
  t.ok(written() > BUFFERED_BYTES, `back-pressure reaches the source, which still has ${written()} bytes`);
  child.kill("SIGKILL");
  await untilGone(pid);
});

t.test("a closed pipe ends the command quietly", async (t) => {
  const result = await laptop.sh("set +o pipefail; mesh exec atlas 'echo $$ >flood; exec yes' | head -n 1");
  t.match(result, { stdout: /^y\n$/, stderr: /^$/ });
  await untilGone(await atlas.pidFrom("flood"));
});

t.test("memory stays flat, and a slow reader holds the command back", needsLinux, async (t) => {
  const size = 6 * BUFFERED_BYTES;
  const child = laptop.start(["exec", "-n", "atlas", `head -c ${size} /dev/urandom; touch all-written`], {
    keep: false,
  });
  const pids = [child.pid, laptop.daemon.pid, atlas.daemon.pid];
  const peaks = () => pids.map((pid) => memoryOf(pid, "VmHWM"));
  let [received, hasPaused, early, late] = [0];
  for await (const chunk of child.stdout) {
    received += chunk.length;
    if (!hasPaused && received > 15_000_000) {
      hasPaused = true;
      await laptop.ok("exec", "atlas", "sleep 1");
      t.notOk(existsSync(atlas.path("all-written")), "the command waits while nobody reads");
    }
    // Until V8 has begun to collect spent buffers, they would show as growth.
    if (!early && received > size / 2) early = peaks();
    if (!late && received > size - 2_000_000) late = peaks();
  }
  t.equal(received, size);
  for (const [index, mb] of late.entries())
    t.ok(mb - early[index] < 40 && mb < 220, `${early[index]} MB, then ${mb} MB`);
});

t.test("tar", async (t) => {
  laptop.write("src/a b.txt", "content");
  t.equal((await laptop.sh("tar c src | mesh exec atlas 'mkdir srv && tar x -C srv'")).code, 0);
  t.equal(atlas.read("srv/src/a b.txt"), "content");
});

t.test("rsync", needs("rsync"), async (t) => {
  const bytes = randomBytes(500_000).toString("hex");
  laptop.write("tree/deep/file one", bytes);
  t.match(await laptop.sh("rsync -a -e 'mesh exec' tree/ atlas:copy/ && rsync -a -e 'mesh exec' atlas:copy/ back/"), {
    code: 0,
    stderr: /^$/,
  });
  t.equal(sha(atlas.read("copy/deep/file one")), sha(bytes));
  t.equal(sha(laptop.read("back/deep/file one")), sha(bytes));
});

t.test("git", needs("git"), async (t) => {
  const commit = "git -c user.name=t -c user.email=t@example.com commit -qm";
  await atlas.sh(`git init -q repo && cd repo && echo one >f && git add f && ${commit} one`);
  const result = await laptop.sh(
    `export GIT_SSH_COMMAND='mesh exec'; git clone -q atlas:repo && cd repo && echo two >>f && ${commit} two f && git push -q origin HEAD:pushed`,
  );
  t.match(result, { code: 0, stderr: /^$/ });
  t.equal((await atlas.sh("git -C repo show pushed:f")).stdout, "one\ntwo\n");
  const kept = await laptop.sh("git clone -qc core.sshCommand='mesh exec' atlas:repo kept && git -C kept pull -q");
  t.match(kept, { code: 0, stderr: /^$/ }, "as the manual has it");
});
