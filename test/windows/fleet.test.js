// A Windows daemon, paired with one on the system that runs the test. PowerShell is slow to start, so cases share it.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { text } from "node:stream/consumers";
import t from "tap";
import { exactly } from "../support/exactly.js";
import { allConnected, Machine } from "../support/machine.js";
import { Open, SftpClient } from "../support/sftp.js";
import { until } from "../support/wait.js";
import { isWine, WindowsMachine } from "../support/windows-machine.js";

const WIN = "/v1/machines/win";
const laptop = await new Machine(t, "laptop").up();
const win = new WindowsMachine(t, "win");
// What Windows would run in place of a program that is named without its folder.
for (const name of ["powershell.exe", "cmd.exe"]) win.write(name, "not a program");
win.env.PSModulePath = "C:\\modules-of-7";
await win.up();
await laptop.admit(win);
await allConnected([laptop, win]);

/** For a `mesh` that the daemon itself runs. */
const settings = Object.fromEntries(Object.entries(win.env).filter(([name, value]) => /^MESH_/.test(name) && value));
const quoted = (path) => `'${path.replaceAll("'", "''")}'`;
const modeOf = (name) => statSync(laptop.path(name)).mode & 0o777;

async function listen(t, onConnection) {
  const server = createServer(onConnection).listen(0, "127.0.0.1");
  t.teardown(() => server.close());
  await once(server, "listening");
  return server;
}

/** A script whose parent exits, and which holds a connection to the test for as long as it lives. */
async function orphan(t) {
  const server = await listen(t);
  const { port } = server.address();
  const script = win.write(
    `orphan-${port}.cjs`,
    `if (process.argv[2]) require("net").connect(${port}, "127.0.0.1").on("close", process.exit).resume();
    else require("child_process").spawn(process.execPath, [__filename, "child"], { detached: true, stdio: "ignore" }).unref();`,
  );
  const started = once(server, "connection").then(([socket]) => socket.on("error", () => {}).resume());
  t.teardown(() => void started.then((socket) => socket.destroy()));
  return {
    words: [win.node, win.native(script)],
    command: `& ${quoted(win.node)} ${quoted(win.native(script))}; Start-Sleep 600`,
    started,
    ended: async () => {
      const socket = await started;
      return until("the orphan to end", () => socket.closed);
    },
  };
}

/** Under Wine a terminal's program must open the console itself. */
function openTerminal(command, more) {
  const line = isWine ? `${command} <CONIN$ >CONOUT$` : command;
  return laptop.call("POST", `${WIN}/terminals`, { shell: "cmd", command: line, ...more });
}

t.test("a long command runs whole, with scripts allowed and the right variables", async (t) => {
  win.write("tools/shim.ps1", "'from a shim'");
  // A real user's variables are not the test's to change.
  if (isWine) await win.run("reg", "add", "HKCU\\Environment", "/v", "OWN", "/d", String(process.pid), "/f");
  const command = [
    `'héllo 😀 "quoted" %OS%'`,
    `'${"😀".repeat(50_000)}'.Length`,
    "shim; Get-ExecutionPolicy; $env:Path; $env:PSModulePath.Contains('modules-of-7'); [bool]$env:MESH_COMMAND_0",
    `"$env:OWN"; & ${quoted(win.node)} -e 'process.exit(42)'`,
  ].join("\n");
  const tools = win.native(win.path("tools"));
  const { stdout, stderr, exitCode } = await laptop.exec("win", command, { env: { path: tools } });
  const [greeting, length, shim, policy, path, hasModules, hasCommand, own] = stdout.split("\r\n");
  t.strictSame(
    { greeting, length, shim, policy, hasModules, hasCommand, own, stderr, exitCode },
    {
      greeting: 'héllo 😀 "quoted" %OS%',
      length: "100000",
      shim: "from a shim",
      policy: "Bypass",
      hasModules: "False",
      hasCommand: "False",
      own: isWine ? String(process.pid) : "",
      stderr: "",
      exitCode: 42,
    },
  );
  // PowerShell 7 puts its own folder first.
  t.equal(path.split(";").at(-1), tools);
});

t.test("exit codes are a shell's", async (t) => {
  const codes = { "no-such-program": 127, "if (": 1, "Get-Item no-such-file": 1 };
  for (const [command, code] of Object.entries(codes)) t.equal((await laptop.exec("win", command)).exitCode, code);
});

t.test("an administrator's daemon runs elevated commands", { skip: !isWine && "needs an administrator" }, async (t) => {
  const { allowedHere } = await win.call("GET", "/v1/machines/laptop");
  await win.call("PATCH", "/v1/access/laptop", { capabilities: [...allowedHere, "elevated"] });
  t.equal((await laptop.exec("win", "exit 7", { elevated: true })).exitCode, 7);
});

t.test("a command that runs out of time is ended", async (t) => {
  t.match(await laptop.exec("win", "Start-Sleep 600", { timeoutSec: 1 }), { status: "timed_out" });
});

t.test("a job is logged, and cancelling it ends all that it started", async (t) => {
  const child = await orphan(t);
  const { jobId } = await laptop.call("POST", `${WIN}/jobs`, { command: `'begun'; ${child.command}` });
  await child.started;
  t.match(await laptop.call("GET", `${WIN}/jobs/${jobId}/logs?waitSec=30`), { content: exactly("begun\r\n") });
  await laptop.call("POST", `${WIN}/jobs/${jobId}/cancel`, {});
  t.equal((await laptop.call("GET", `${WIN}/jobs/${jobId}`)).status, "cancelled");
  await child.ended();
});

t.test("a terminal takes input, and closing it ends all that it started", async (t) => {
  const child = await orphan(t);
  const { id } = await openTerminal("%ComSpec%", { cwd: "tools" });
  t.ok(JSON.parse(win.read(`.mesh/terminals/${id}/process.json`)).pid > 0);
  const type = (line) => laptop.call("POST", `${WIN}/terminals/${id}/input`, { data: `${line}\r` });
  await type("echo %OS%");
  const reading = await laptop.call("GET", `${WIN}/terminals/${id}/output?waitFor=Windows_NT&timeoutMs=30000`);
  t.equal(reading.returnedBecause, "matched");
  await type(child.words.map((word) => `"${word}"`).join(" "));
  await child.started;
  await laptop.call("DELETE", `${WIN}/terminals/${id}`);
  await child.ended();
  t.match(await laptop.error("POST", `${WIN}/terminals`, { shell: "nothing" }), { message: /no program nothing/ });
});

t.test("copies go both ways, with wildcards, and arrive with safe modes", async (t) => {
  const bytes = randomBytes(3_000_000);
  laptop.write("big.bin", bytes);
  await laptop.ok("cp", "big.bin", "win:");
  for (const name of ["a.txt", "B.TXT", "c.log", "tree/sub/d.txt", "tree/kept"]) win.write(name, name);
  chmodSync(win.path("tree/kept"), 0o444);
  laptop.write("in/.keep", "");
  await win.ok("cp", "-r", "*.txt", `${win.native(win.home).slice(0, 2)}big.bin`, "tree", "laptop:in");
  t.strictSame(readdirSync(laptop.path("in")).sort(), [".keep", "B.TXT", "a.txt", "big.bin", "tree"]);
  t.ok(readFileSync(laptop.path("in/big.bin")).equals(bytes));
  if (isWine) t.strictSame(["in/a.txt", "in/tree/sub", "in/tree/kept"].map(modeOf), [0o644, 0o755, 0o444]);

  await laptop.ok("cp", `win:${win.native(win.path("tree"))}\\*\\*.txt`, ".");
  t.equal(laptop.read("d.txt"), "tree/sub/d.txt");
  t.match(await laptop.mesh("cp", "win:*.none", "."), { code: 1, stderr: /Nothing matches \*\.none/ });
});

t.test("a sync from Windows leaves a script executable", async (t) => {
  win.write("project/run.sh", "edited on Windows");
  laptop.write("project/run.sh", "old", { mode: 0o755 });
  await laptop.ok("sync", "win:project", "project");
  t.equal(laptop.read("project/run.sh"), "edited on Windows");
  if (isWine) t.equal(modeOf("project/run.sh"), 0o755);
  await laptop.ok("sync", "project", "win:back");
  t.equal(win.read("back/run.sh"), "edited on Windows");
});

t.test("a device's name is refused, whether typed or copied", async (t) => {
  const copy = async (source, destPath) => {
    const ends = { sourceMachine: "local", sourcePaths: [source], destMachine: "win", destPath, recursive: true };
    const { bytes } = await laptop.api("POST", "/v1/transfers/run", ends);
    return JSON.parse(String(bytes).trim().split("\n").at(-1));
  };
  const names = ["CONIN$", "nul .txt", "COM¹"];
  for (const name of names) t.match(await copy("big.bin", name), { error: { message: /keeps for a device/ } });
  if (!isWine) return;
  for (const name of names) laptop.write(`devices/${name}`, "");
  t.match(await copy("devices", "~"), { files: 0, failures: names.map(() => ({ message: /Windows device/ })) });
});

t.test("a file that is open for a moment is still replaced", async (t) => {
  win.write("busy.txt", "old");
  laptop.write("busy.txt", "newer");
  const holding = laptop.exec(
    "win",
    `$file = [IO.File]::Open("$pwd\\busy.txt", 'Open', 'Read', 'Read'); 'open' > held
    while (-not [IO.Directory]::GetFiles("$pwd", '.mesh-*')) { Start-Sleep -Milliseconds 20 }
    Start-Sleep -Milliseconds 200; $file.Close()`,
  );
  await until("the file to be open", () => existsSync(win.path("held")));
  await laptop.ok("cp", "busy.txt", "win:");
  t.equal(win.read("busy.txt"), "newer");
  await holding;
});

t.test("SFTP spells paths as OpenSSH does, and keeps out of the state folder", async (t) => {
  const sftp = await SftpClient.open(t, laptop, win);
  await sftp.send(Buffer.of(0, 0, 0, 5, 1, 0, 0, 0, 3));
  const home = await sftp.ask("realpath", ".");
  t.equal(home, `/${win.native(win.home).replaceAll("\\", "/")}`);
  const handle = await sftp.ask("open", `${home}/put.txt`, Open.write | Open.create, 0);
  t.equal(await sftp.ask("write", handle, 0n, "by sftp"), "ok");
  t.equal(await sftp.ask("close", handle), "ok");
  t.equal(win.read("put.txt"), "by sftp");
  t.equal(await sftp.ask("open", ".MESH/daemon.json", Open.read, 0), "denied");
});

t.test("the state folder is refused under each of its spellings", async (t) => {
  const state = win.native(win.meshHome);
  const refusals = {
    [state.toUpperCase()]: "path_protected",
    [`\\\\?\\${state}`]: "path_protected",
    "~/tools/../.mesh": "path_protected",
    [`${state}.`]: "invalid_argument",
    [`${state}::$INDEX_ALLOCATION`]: "invalid_argument",
  };
  for (const [path, code] of Object.entries(refusals))
    t.equal((await laptop.error("GET", `${WIN}/files?path=${encodeURIComponent(path)}`)).code, code, path);
});

t.test("ports are forwarded both ways", async (t) => {
  const server = await listen(t, (socket) => socket.on("error", () => {}).end("forwarded"));
  const { port } = server.address();
  for (const ends of [
    { port, localPort: 0 },
    { port: 0, localPort: port, reverse: true },
  ]) {
    const forward = await laptop.call("POST", "/v1/forwards", { machine: "win", host: "127.0.0.1", ...ends });
    t.equal(await text(connect(Number(forward.listen.split(":")[1]), "127.0.0.1")), "forwarded");
    await laptop.call("DELETE", `/v1/forwards/${forward.id}`);
  }
});

t.test("a killed daemon takes its commands with it, and can be started again from a terminal", async (t) => {
  const child = await orphan(t);
  const running = laptop.api("POST", `${WIN}/exec`, { command: child.command });
  running.catch(() => {});
  const { id } = await openTerminal("%ComSpec%", { cwd: "tools", env: settings });
  const { pid: shellPid } = JSON.parse(win.read(`.mesh/terminals/${id}/process.json`));
  await child.started;
  const waitThenUp = `while (!fs.existsSync('../go')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50)`;
  const data = `"${win.node}" -e "${waitThenUp}" && "${win.node}" "${win.cli}" up && echo > ..\\done\r`;
  await laptop.call("POST", `${WIN}/terminals/${id}/input`, { data });
  const before = win.daemon;
  await win.kill();
  await child.ended();

  // Its pid now belongs to another program, and its port to a stranger.
  const stranger = await listen(t, () => t.fail("the token went to a stranger"));
  const stale = { ...before, pid: shellPid, url: `http://127.0.0.1:${stranger.address().port}` };
  writeFileSync(win.path(".mesh/daemon.json"), JSON.stringify(stale));
  win.write("go", "");
  await until("mesh up to end", () => existsSync(win.path("done")));
  await win.call("DELETE", `/v1/machines/local/terminals/${id}`);
  t.equal((await win.call("GET", "/v1/daemon")).id, win.id, "the new daemon outlives the terminal");
});

t.test("mesh restart, run as one of the daemon's own commands, leaves a daemon", async (t) => {
  await allConnected([laptop, win]);
  const { stamp } = win.daemon;
  await laptop.api("POST", `${WIN}/exec`, {
    command: `& ${quoted(win.node)} ${quoted(win.cli)} restart`,
    env: settings,
  });
  await until("a new daemon", () => win.daemon.stamp !== stamp);
  t.equal((await win.call("GET", "/v1/daemon")).id, win.id);
  await win.down();
});

t.test("a missing C++ runtime is named", { skip: !isWine && "needs Wine, to hide it" }, async (t) => {
  win.env.WINEDLLOVERRIDES += ";vcruntime140=d";
  t.match(await win.mesh("up"), { code: 1, stderr: /VCRUNTIME140\.dll.*winget/ });
});
