import {
  chmodSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import t from "tap";
import { Identity } from "../../dist/certs/identity.js";
import { RotatingFile } from "../../dist/daemon/state/rotating-file.js";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine, scratch, startFleet } from "../support/machine.js";
import { identityOf, stateOf } from "../support/rogue.js";
import { isAlive, until, untilGone } from "../support/wait.js";

t.test("the identity lasts, the folder is private, and a stop is clean", async (t) => {
  const box = await new Machine(t, "box").up();
  const [first, { id, port }] = [box.daemon, await box.call("GET", "/v1/daemon")];
  for (const name of ["", ...readdirSync(box.meshHome, { recursive: true })]) {
    t.equal(statSync(join(box.meshHome, name)).mode & 0o077, 0, `.mesh/${name} is owner-only`);
  }
  t.strictSame(JSON.parse(box.read(".mesh/format.json")), { format: 1 });

  await box.ok("down");
  t.notOk(isAlive(first.pid));
  t.notOk(existsSync(box.path(".mesh/daemon.json")));
  t.match(await box.mesh("ls"), { code: 1, stderr: /not running.*\n.*mesh up/ });
  t.match(await box.mesh("down"), { code: 0, stderr: /was not running/ });

  t.match(await box.json("up"), { id, port, name: "box" });
  t.not(box.daemon.token, first.token);
  t.match(await box.json("up", "--name", "Büro"), { id, name: "Büro" });
  t.match(await box.mesh("up", "--name", "a b"), { code: 1, stderr: /such as a-b/ });
});

t.test("one daemon a folder", async (t) => {
  const box = new Machine(t, "box");
  const started = await Promise.all([1, 2, 3, 4].map(() => box.json("up")));
  t.equal(new Set(started.map(({ pid, id }) => pid + id)).size, 1);
  t.match(await box.mesh("daemon"), { code: 1, stderr: /already running/ });
});

t.test("after a crash, a reused pid is neither trusted nor signalled", async (t) => {
  const box = await new Machine(t, "box").up();
  const { id, daemon } = box;
  await box.kill();
  let requests = 0;
  const squatter = createServer((_request, response) => response.end(String(++requests)));
  await new Promise((resolve) => squatter.listen(new URL(daemon.url).port, "127.0.0.1", resolve));
  t.teardown(() => squatter.close());
  t.match(await box.mesh("ls"), { code: 1, stderr: /not running/ });

  const bystander = box.spawn(["sleep", "300"]);
  for (const name of ["daemon.json", ...readdirSync(box.path(".mesh/lock")).map((lock) => `lock/${lock}`)]) {
    box.write(`.mesh/${name}`, JSON.stringify({ ...JSON.parse(box.read(`.mesh/${name}`)), pid: bystander.pid }));
  }
  t.match(await box.mesh("ls"), { code: 1, stderr: /not running/ });
  await box.ok("down");
  t.equal((await box.up()).id, id);
  t.ok(isAlive(bystander.pid));
  t.equal(requests, 0, "the token went nowhere");
});

t.test("a copy of a running daemon's folder does not point at that daemon", async (t) => {
  const [box, copy] = [await new Machine(t, "box").up(), new Machine(t, "copy")];
  cpSync(box.meshHome, copy.meshHome, { recursive: true });
  t.match(await copy.mesh("down"), { stderr: /was not running/ });
  t.ok(isAlive(box.daemon.pid));
});

t.test("the foreground daemon stops on a signal", async (t) => {
  const box = new Machine(t, "box");
  const child = box.start(["daemon", "--name", "box"]);
  await until("it to be up", () => child.errors().includes("mesh is up as box"));
  child.kill("SIGTERM");
  t.equal((await child.done).code, 0);
});

t.test("a busy default port gives way, and a busy chosen one is an error", async (t) => {
  const env = { MESH_API_PORT: undefined, MESH_PORT: undefined };
  const first = await new Machine(t, "first", { env }).up();
  const second = await new Machine(t, "second", { env }).up();
  const [one, two] = [await first.json("up"), await second.json("up")];
  t.not(one.port, two.port);
  t.not(first.daemon.url, second.daemon.url);
  for (const [variable, port] of [
    ["MESH_PORT", one.port],
    ["MESH_API_PORT", new URL(first.daemon.url).port],
  ]) {
    const third = new Machine(t, "third", { env: { [variable]: port } });
    for (const command of ["up", "daemon"])
      t.match(await third.mesh(command), { code: 1, stderr: new RegExp(`port ${port}.*\n.*${variable}`) });
  }
});

t.test("damaged state is named, and never replaced", async (t) => {
  const box = await new Machine(t, "box").up();
  const { id } = box;
  await box.ok("down");
  const harms = {
    "identity.key": [() => "", (text) => text.slice(0, 40), () => Identity.generate().toPem(), () => undefined],
    "trust.json": [() => "", (text) => text.slice(0, -20), (text) => text.replace("box", "fox"), () => undefined],
    "format.json": [() => "{"],
  };
  for (const [name, changes] of Object.entries(harms)) {
    const path = box.path(".mesh", name);
    const original = readFileSync(path, "utf8");
    for (const harm of changes) {
      const harmed = harm(original);
      if (harmed === undefined) rmSync(path);
      else writeFileSync(path, harmed);
      t.match(await box.mesh("up"), { code: 1, stderr: `${path} is damaged` });
      t.equal(existsSync(path) ? readFileSync(path, "utf8") : undefined, harmed);
    }
    writeFileSync(path, original, { mode: 0o600 });
  }

  chmodSync(box.path(".mesh/identity.key"), 0o644);
  t.match(await box.mesh("up"), { code: 1, stderr: /identity.key has mode 644.*\n.*chmod 600/ });
  chmodSync(box.path(".mesh/identity.key"), 0o600);
  box.write(".mesh/format.json", '{"format":2}');
  t.match(await box.mesh("up"), { code: 1, stderr: /format 2.*\nUpgrade/ });
  box.write(".mesh/format.json", '{"format":1}');

  box.write(".mesh/peers.json", "junk");
  renameSync(box.path(".mesh/identity.key"), box.path(".mesh/identity.key.next"));
  t.match(await box.json("up"), { id, warnings: [/peers.json was damaged/] }, "a change of key cut short is finished");
});

t.test("a stored record that this release finds invalid does not stop the start", async (t) => {
  const box = await new Machine(t, "box").up();
  const { id } = box;
  await box.ok("down");
  const state = stateOf(box);
  const sign = (signer, statement) => {
    const body = JSON.stringify({ fleet: id, signer: signer.id, subject: id, seq: 1, ...statement });
    return { body, signature: signer.sign(Buffer.from(`mesh roster record 1\0${body}`)).toString("base64url") };
  };
  // What a release that did not know these kinds would have stored unchecked.
  state.records.push(
    sign(identityOf(box), { kind: "relay", url: 7 }),
    sign(Identity.generate(), { kind: "rename", name: "other" }),
    sign(identityOf(box), { kind: "rename", name: "later" }),
  );
  box.write(".mesh/trust.json", JSON.stringify(state));
  t.match(await box.json("up"), { id, name: "later" });
  t.match(box.read(".mesh/logs/daemon.log"), /invalid roster records are ignored/);
});

t.test("a daemon whose folder is deleted stops, ends its terminals and makes nothing again", async (t) => {
  const box = await new Machine(t, "box").up();
  const { pid } = box.daemon;
  await box.call("POST", "/v1/machines/local/terminals", { command: "echo $$ >shell; exec sleep 300" });
  const command = box.exec("local", "echo $$ >command; exec sleep 300").catch(() => {});
  const work = [await box.pidFrom("shell"), await box.pidFrom("command")];
  rmSync(box.meshHome, { recursive: true });
  for (const each of [pid, ...work]) await untilGone(each);
  await command;
  t.notOk(existsSync(box.meshHome));
});

t.test("a daemon whose folder is replaced serves nothing, and leaves the new daemon's files alone", async (t) => {
  const box = await new Machine(t, "box").up();
  const old = box.daemon;
  process.kill(old.pid, "SIGSTOP");
  renameSync(box.meshHome, box.path("moved"));
  await box.up().finally(() => process.kill(old.pid, "SIGCONT"));
  const files = () => ["daemon.json", "trust.json", "peers.json"].map((name) => box.read(`.mesh/${name}`));
  const before = files();
  await fetch(`${old.url}/v1/machines/local/exec`, {
    method: "POST",
    headers: { authorization: `Bearer ${old.token}` },
    body: JSON.stringify({ command: "touch ran" }),
  }).catch(() => {});
  await untilGone(old.pid);
  t.strictSame(files(), before);
  t.notOk(existsSync(box.path("ran")));
  t.notMatch(box.read(".mesh/logs/daemon.log"), /stopped/);
  t.equal((await box.exec("local", "echo new")).stdout, "new\n");
});

t.test("logs hold no secrets", async (t) => {
  const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
  const code = await laptop.ok("invite");
  await laptop.exec("atlas", `cat; : ${code} API_TOKEN=sesame1 https://me:sesame2@host`, {
    env: { A: "sesame3" },
    stdin: "sesame4",
  });
  for (const machine of [laptop, atlas]) {
    const text = ["logs/daemon.log", "logs/audit.jsonl", "trust.json", "peers.json"]
      .map((name) => machine.read(`.mesh/${name}`))
      .join();
    for (const secret of [
      "sesame",
      code.slice(6),
      machine.daemon.token,
      machine.read(".mesh/identity.key").split("\n")[1],
    ]) {
      t.notOk(text.includes(secret));
    }
  }
});

t.test("a log rotates and stays bounded", async (t) => {
  const folder = scratch(t);
  writeFileSync(join(folder, "log"), "torn");
  const file = new RotatingFile(join(folder, "log"), 100, 2);
  file.write("whole\n");
  t.equal(readFileSync(file.path, "utf8"), "torn\nwhole\n");
  for (let i = 1000; i < 1100; i++) file.write(`line ${i}\n`);
  t.strictSame(readdirSync(folder).sort(), ["log", "log.1", "log.2"]);
  const kept = file
    .paths()
    .map((path) => readFileSync(path, "utf8"))
    .join("");
  t.match(kept, /^line 1078\n(line \d+\n){20}line 1099\n$/);
});

t.test("the doctor notices an account with no login shell", async (t) => {
  const box = await new Machine(t, "box", { ...IN_PROCESS, env: { SHELL: "/usr/sbin/nologin" } }).up();
  t.match((await box.mesh("doctor")).stdout, /nologin, so no command[^]*SHELL=\/bin\/bash mesh up/);
});
