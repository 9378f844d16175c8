// The two promises, against the released program itself: it shares a fleet with this build, and upgrades to it.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { userInfo } from "node:os";
import t from "tap";
import { IN_PROCESS_QUIC } from "./support/in-process.js";
import { allConnected, CLI, Machine, must } from "./support/machine.js";
import { startBridge } from "./support/mcp.js";
import { needs } from "./support/needs.js";
import { needsRelease, ReleasedMachine } from "./support/release.js";
import { isAlive, until, untilGone } from "./support/wait.js";

const on = ({ name }) => `/v1/machines/${name}`;
const filesIn = (folder) => readdirSync(folder, { recursive: true }).sort();

async function join(joiner, founder) {
  await founder.admit(joiner);
  await allConnected([joiner, founder]);
}

async function admitGuest(host, guest) {
  const { code } = await host.call("POST", "/v1/codes", { allow: ["exec"] });
  await guest.call("POST", "/v1/trust", { code });
}

function terminalOn(caller, target, id) {
  const path = `${on(target)}/terminals/${id}`;
  return {
    type: (data) => caller.call("POST", `${path}/input`, { data }),
    resize: (size) => caller.call("POST", `${path}/resize`, size),
    read: (query) => caller.call("GET", `${path}/output?${new URLSearchParams({ timeoutMs: 20_000, ...query })}`),
    close: () => caller.call("DELETE", path),
  };
}

async function drive(t, caller, target) {
  await t.test("commands", async (t) => {
    const input = randomBytes(100_000);
    const { code, bytes, stderr } = await caller.start(["exec", target.name, "cat; echo err >&2; exit 7"], { input })
      .done;
    t.strictSame([code, bytes.equals(input), stderr], [7, true, "err\n"]);
    // The release keeps a command's stream for the next one.
    for (const word of ["one", "two", "three"]) {
      t.has(await caller.exec(target.name, "cat", { stdin: word }), { exitCode: 0, stdout: word });
    }
    for (const word of ["four", "five"]) t.equal(await caller.ok("exec", target.name, "echo", word), word);
    t.equal((await caller.error("POST", `${on(target)}/exec`, { command: "true", cwd: "/no" })).code, "cwd_not_found");
  });

  await t.test("copies, moves and wildcards", async (t) => {
    const large = randomBytes(1_500_000);
    const tree = `from-${caller.name}`;
    caller.write(`${tree}/deep/large`, large);
    caller.write(`${tree}/a.log`, "a");
    caller.write(`${tree}/b.log`, "b");
    await must(caller, `ln -s a.log ${tree}/link && mkdir ${tree}/empty logs`);
    const names = filesIn(caller.path(tree));
    const holdsTree = (machine, folder) => {
      t.strictSame(filesIn(machine.path(folder)), names, folder);
      t.ok(readFileSync(machine.path(folder, "deep/large")).equals(large));
    };
    await caller.ok("cp", "-r", tree, `${target.name}:`);
    holdsTree(target, tree);
    await caller.ok("cp", "-r", `${target.name}:${tree}`, "fetched");
    holdsTree(caller, "fetched");
    await caller.ok("mv", "fetched", `${target.name}:moved`);
    holdsTree(target, "moved");
    await caller.ok("mv", `${target.name}:moved`, "back");
    holdsTree(caller, "back");
    t.strictSame([caller.path("fetched"), target.path("moved")].filter(existsSync), []);
    await caller.ok("cp", `${target.name}:${tree}*/*.log`, "logs");
    t.strictSame(filesIn(caller.path("logs")), ["a.log", "b.log"]);
  });

  await t.test("files and status", async (t) => {
    await caller.call("POST", `${on(target)}/files/write`, { path: "note", content: "old é\n" });
    await caller.call("POST", `${on(target)}/files/edit`, { path: "note", oldText: "old", newText: "new" });
    t.equal((await caller.call("GET", `${on(target)}/files/read?path=note`)).content, "new é\n");
    t.equal((await caller.call("GET", `${on(target)}/status`)).id, target.id);
  });

  await t.test("a job", async (t) => {
    const id = await caller.ok("job", "start", target.name, "echo out; exit 3");
    t.has(await caller.mesh("job", "logs", "-f", target.name, id), { code: 0, stdout: "out\n" });
    t.has(await caller.call("GET", `${on(target)}/jobs`), { jobs: [{ jobId: id, status: "exited", exitCode: 3 }] });
  });

  await t.test("a terminal", async (t) => {
    const viewer = caller.start(["exec", "-t", target.name, "echo ready; read line; echo got $line; exit 5"]);
    await viewer.waitFor(/ready/);
    viewer.stdin.write("keys\n");
    t.match(await viewer.done, { code: 5, stdout: /got keys/ });

    const { id } = await caller.call("POST", `${on(target)}/terminals`, { command: "tr a-z A-Z" });
    const terminal = terminalOn(caller, target, id);
    await terminal.type("quiet\n");
    t.equal((await terminal.read({ waitFor: "QUIET\n" })).output, "quiet\nQUIET\n");
    await terminal.close();
  });

  await t.test("forwards", async (t) => {
    const server = createServer((socket) => socket.pipe(socket)).listen(0, "127.0.0.1");
    await once(server, "listening");
    t.teardown(() => server.close());
    const { port } = server.address();
    for (const ports of [
      { port, localPort: 0 },
      { port: 0, localPort: port, reverse: true },
    ]) {
      const forward = await caller.call("POST", "/v1/forwards", { machine: target.name, ...ports });
      const socket = connect(ports.reverse ? forward.port : forward.localPort, "127.0.0.1");
      t.equal(String(await socket.end("echo").toArray()), "echo");
      await caller.call("DELETE", `/v1/forwards/${forward.id}`);
    }
  });
}

t.test("the release and this build in one fleet", needsRelease, async (t) => {
  const [old, elder, fresh] = await Promise.all([
    new ReleasedMachine(t, "old").up(),
    new ReleasedMachine(t, "elder").up(),
    new Machine(t, "fresh").up(),
  ]);

  await t.test("each is the other's guest", async (t) => {
    for (const [host, guest] of [
      [elder, fresh],
      [fresh, elder],
    ]) {
      await admitGuest(host, guest);
      t.equal((await guest.exec(host.name, "pwd")).stdout, `${host.home}\n`);
      t.equal((await guest.error("GET", `${on(host)}/jobs`)).code, "capability_denied");
      await host.call("DELETE", on(guest));
      await until("the guest to be refused", () => guest.error("POST", `${on(host)}/exec`, { command: "true" }));
    }
  });

  await join(fresh, old);
  await join(elder, fresh);
  await allConnected([old, elder]);
  await t.test("this build drives the release", (t) => drive(t, fresh, old));
  await t.test("the release drives this build", (t) => drive(t, elder, fresh));

  await t.test("ssh runs commands on the release, and names what it lacks", needs("ssh"), async (t) => {
    const ssh = (...args) => fresh.mesh("ssh", "-F", "/dev/null", ...args);
    t.has(await ssh("-o", "ForwardAgent=/dev/null", old.name, "echo out; exit 3"), { code: 3, stdout: "out\n" });
    t.match(await ssh("-tt", old.name, "true"), { code: 255, stderr: /0\.3\.0.*not a terminal/ });
  });

  await t.test("the release's user may be named, and no other", async (t) => {
    const { username } = userInfo();
    t.equal((await fresh.exec(`${username}@old`, "id -un")).stdout, `${username}\n`);
    const refusal = await fresh.error("POST", "/v1/machines/stranger@old/exec", { command: "true" });
    t.strictSame([refusal.code, refusal.details], ["not_permitted", { user: username }]);
  });

  await t.test("a bridge gives the release's output as text, and finds its jobs by name", async (t) => {
    const { tool, failure } = await startBridge(t, fresh, { flags: ["--view", "text"] });
    const request = { machine_id: "old", command: "seq 10000 | tr '\\n' '\\r'; printf '\\n\\033[1mdone\\n'" };
    t.has(await tool("run_command", request), { stdout: "10000\ndone\n", truncated: false });
    await tool("job_start", { ...request, name: "bar" });
    const job = { machine_id: "old", job_id: "bar" };
    await tool("job_status", { ...job, wait_sec: 45 });
    t.equal((await tool("job_logs", job)).content, "10000\ndone\n");
    t.match(await failure("job_logs", { ...job, grep: "done" }), /^ERROR version_mismatch: .*grep/);
  });

  await t.test("a field that the release lacks is refused before it is sent", async (t) => {
    const edit = { path: "note", oldText: "new", newText: "newer", encoding: "latin1" };
    for (const request of [
      ["GET", `${on(old)}/files/read?path=note&encoding=latin1`],
      ["POST", `${on(old)}/files/edit`, edit],
    ]) {
      t.has(await fresh.error(...request), {
        code: "version_mismatch",
        suggestion: "Upgrade mesh on old, for example with: mesh upgrade old",
      });
    }
    t.equal(old.read("note"), "new é\n");
  });

  await t.test("this build's CLI works while the release's daemon still runs", async (t) => {
    const mesh = (...args) => old.spawn([process.execPath, CLI, ...args]).done;
    t.has(JSON.parse((await mesh("exec", "--json", fresh.name, "echo hi")).stdout), { exitCode: 0, stdout: "hi\n" });
    t.match(await mesh("invite", "--uses", "2"), { code: 1, stderr: /does not run mesh .* yet.*: mesh restart$/m });
  });

  await t.test("a shell on the release is found by name", async (t) => {
    const shell = fresh.start(["shell", "-s", "dev", "--shell", "sh", "old"]);
    shell.stdin.write("kept=7; echo $((40+2))\n");
    await until("the shell", () => shell.output().includes("42"));
    t.equal((await fresh.start(["shell", "-s", "dev", "old"], { input: "exit $kept\n" }).done).code, 7);
  });

  await t.test("the release passes on tags, and sees an ephemeral machine come and go", async (t) => {
    await fresh.call("PATCH", `${on(old)}/tags`, { add: ["legacy"] });
    t.match(await fresh.ok("exec", "@legacy", "echo hi"), /^old: hi$/);
    const visitor = await new Machine(t, "visitor").up();
    const { code } = await fresh.call("POST", "/v1/invites", { ephemeral: true, tags: ["ci"] });
    await visitor.call("POST", "/v1/join", { code });
    await old.sees("visitor", { status: "online", role: "worker" });
    await visitor.down();
    await until("the release to see it leave", async () => !(await old.names()).includes("visitor"));
    t.strictSame((await old.call("GET", "/v1/daemon")).warnings, []);
  });

  await t.test("a release that was away still learns that an ephemeral machine has gone", async (t) => {
    const runner = await new Machine(t, "runner", IN_PROCESS_QUIC).up();
    const { code } = await fresh.call("POST", "/v1/invites", { ephemeral: true, uses: 4 });
    await runner.call("POST", "/v1/join", { code });
    await old.sees("runner");
    await Promise.all([old.down(), elder.down()]);
    for (let again = 0; again < 3; again++) {
      await runner.call("POST", "/v1/leave", {});
      await runner.call("POST", "/v1/join", { code });
    }
    await runner.down();
    await Promise.all([old.up(), elder.up()]);
    await until("the records to be dropped", () => fresh.read(".mesh/trust.json").includes("forget"));
    t.strictSame((await old.names()).sort(), ["elder", "fresh", "old"]);
    await allConnected([fresh, old, elder]);
  });

  await t.test("each removes the other", async (t) => {
    const roleOf = async (machine) => (await machine.call("GET", "/v1/daemon")).role;
    await fresh.call("DELETE", on(elder));
    await until("the release to learn of its removal", async () => (await roleOf(elder)) === "removed");
    await until("the other to learn of it", async () => !(await old.names()).includes("elder"));
    await old.call("DELETE", on(fresh));
    await until("this build to learn of its removal", async () => (await roleOf(fresh)) === "removed");
    t.strictSame(await old.names(), ["old"]);
    t.equal((await fresh.error("POST", `${on(old)}/exec`, { command: "true" })).code, "removed");
  });
});

t.test("an upgrade from the release", needsRelease, async (t) => {
  const [laptop, atlas, guest] = await Promise.all(
    ["laptop", "atlas", "guest"].map((name) => new ReleasedMachine(t, name).up()),
  );
  await join(laptop, atlas);
  await admitGuest(atlas, guest);
  await atlas.call("PATCH", "/v1/access/laptop", { capabilities: ["exec", "jobs", "terminal"] });
  await atlas.call("POST", "/v1/invites", {});

  const JOBS = `${on(atlas)}/jobs`;
  const startJob = async (command) => (await laptop.call("POST", JOBS, { command })).jobId;
  const ended = (id) => laptop.call("GET", `${JOBS}/${id}?waitSec=20`);
  const logOf = async (id) => (await laptop.call("GET", `${JOBS}/${id}/logs`)).content;
  const openTerminal = async (command) => (await laptop.call("POST", `${on(atlas)}/terminals`, { command })).id;

  const finished = await startJob("echo done; exit 2");
  const ending = await startJob("echo before; until [ -e go ]; do sleep 0.05; done; echo after; exit 3");
  const endless = await startJob("echo $$ >endless; exec sleep 300");
  const exited = terminalOn(laptop, atlas, await openTerminal("echo last words; exit 4"));
  const shellId = await openTerminal("echo $$ >shell; echo started; PS1= exec sh");
  const shell = terminalOn(laptop, atlas, shellId);
  const started = await shell.read({ waitFor: "started\n" });
  const lastWords = await exited.read({ waitFor: "never printed" });
  await ended(finished);

  const stateOf = async () => {
    const { machines, guests } = await atlas.call("GET", "/v1/machines");
    const lasting = ({ id, name, role, capabilities, blocked }) => ({ id, name, role, capabilities, blocked });
    return {
      machines: [...machines, ...guests].map(lasting),
      codes: await atlas.call("GET", "/v1/codes"),
      job: await atlas.call("GET", `${JOBS}/${finished}`),
      terminals: await atlas.call("GET", `${on(atlas)}/terminals`),
    };
  };
  const before = await stateOf();
  const { entries } = await atlas.call("GET", "/v1/audit");
  await atlas.upgrade();
  await allConnected([laptop, atlas]);

  await t.test("its state opens whole", async (t) => {
    t.has(await stateOf(), before);
    t.strictSame((await atlas.call("GET", "/v1/audit?limit=1000")).entries.slice(0, entries.length), entries);
    t.strictSame((await atlas.call("GET", "/v1/daemon")).warnings, []);
    t.equal((await laptop.error("GET", `${on(atlas)}/files`)).code, "capability_denied");
    t.equal(await logOf(finished), "done\n");
    t.has(await exited.read(), { output: lastWords.output, status: "exited", exitCode: 4 });
    await guest.sees("atlas");
    t.equal((await guest.exec("atlas", "echo still")).stdout, "still\n");
  });

  await t.test("its running jobs are adopted", async (t) => {
    t.equal(await logOf(ending), "before\n");
    atlas.write("go", "");
    t.has(await ended(ending), { status: "exited", exitCode: 3 });
    t.equal(await logOf(ending), "before\nafter\n");

    const pid = await atlas.pidFrom("endless");
    t.ok(isAlive(pid));
    t.has(await laptop.call("POST", `${JOBS}/${endless}/cancel`), { status: "cancelled", confirmed: true });
    t.notOk(isAlive(pid));
  });

  await t.test("its running terminals are adopted", async (t) => {
    t.equal((await shell.read({ waitFor: "started" })).output, "started\n");
    await shell.resize({ cols: 70, rows: 11 });
    await shell.type("stty size\n");
    t.equal((await shell.read({ after: started.lastSequence, waitFor: "70\n" })).output, "stty size\n11 70\n");
    t.match((await shell.read({ view: "screen", timeoutMs: 0 })).output, /^started\nstty size\n11 70/);

    // One viewer is this build's CLI, and the other the release's.
    const viewers = [atlas, laptop].map((machine) => machine.start(["terminal", "attach", shellId]));
    for (const viewer of viewers) await viewer.waitFor(/11 70/);
    viewers[0].stdin.write("echo $((6 * 7))th\n");
    for (const viewer of viewers) await viewer.waitFor(/42th/);
    await shell.close();
    for (const viewer of viewers) t.equal((await viewer.done).code, 129);
    await untilGone(await atlas.pidFrom("shell"));
  });
});

t.test("a code for one folder, and the release", needsRelease, async (t) => {
  const [host, guest] = await Promise.all([new Machine(t, "host").up(), new ReleasedMachine(t, "guest").up()]);
  host.write("shared/note", "open");
  host.write("private", "closed");
  const { code } = await host.call("POST", "/v1/codes", { folder: "shared" });
  await guest.call("POST", "/v1/trust", { code });
  const read = async (path) => (await guest.api("GET", `${on(host)}/files/read?path=${path}`)).body;
  t.has(await read("note"), { content: "open" });
  t.has(await read("../private"), { error: { code: "path_protected" } }, "a guest on the release is confined");

  await host.call("POST", "/v1/invites", { ephemeral: true });
  await host.down();
  const downgraded = new ReleasedMachine(t, "host", { env: { MESH_HOME: host.meshHome } });
  await downgraded.ok("up");
  t.has((await downgraded.json("ls")).guests, [{ name: "guest" }]);
  t.strictSame((await downgraded.json("ls")).guests[0].allowedHere, [], "a host on the release grants it nothing");
  const { codes } = await downgraded.json("code", "ls");
  t.has(
    codes.filter(({ kind }) => kind === "invite"),
    [{ status: "cancelled" }],
    "nor takes an ephemeral invite for a lasting one",
  );
  await downgraded.ok("down");
});
