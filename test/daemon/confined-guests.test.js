// A guest that was given one folder, or one port, gets that and nothing else.
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { Worker } from "node:worker_threads";
import fc from "fast-check";
import t from "tap";
import { confinedSync } from "../../dist/daemon/platform/confinement.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS } from "../support/in-process.js";
import { startMachines } from "../support/machine.js";
import { Open, SftpClient } from "../support/sftp.js";
import { until } from "../support/wait.js";

const { host, guest } = await startMachines(t, ["host", "guest"], IN_PROCESS);
const THERE = "/v1/machines/host";
const SECRET = "classified";
const UPGRADE = { headers: { connection: "upgrade", upgrade: "mesh-stream" } };
const get = (route, query) => guest.api("GET", `${THERE}${route}?${new URLSearchParams(query)}`);
const post = (route, body) => guest.api("POST", THERE + route, body);
const codeOf = ({ body }) => body?.error?.code;
const isSecret = (text) => text.includes(SECRET);

function copy(from, to, options) {
  const [[sourceMachine, source], [destMachine, destPath]] = [from, to].map((end) => end.split(":"));
  const body = { sourceMachine, sourcePaths: [source], destMachine, destPath, recursive: true, overwrite: true };
  return guest.api("POST", "/v1/transfers/run", { ...body, ...options });
}

async function admit(terms) {
  const { code } = await host.call("POST", "/v1/codes", terms);
  return guest.call("POST", "/v1/trust", { code });
}

/** Everything about a tree that a change would show in. Links are not followed. */
function snapshot(path) {
  const { mode, nlink, mtimeMs } = fs.lstatSync(path);
  if ((mode & fs.constants.S_IFMT) === fs.constants.S_IFLNK) return [path];
  if ((mode & fs.constants.S_IFMT) === fs.constants.S_IFREG)
    return [path, mode, nlink, mtimeMs, fs.readFileSync(path, "utf8")];
  return [path, mode, mtimeMs, ...fs.readdirSync(path).flatMap((name) => snapshot(`${path}/${name}`))];
}

/** `shared-private` starts with the shared folder's name, and has the same names in it. */
function plant() {
  for (const name of ["shared", "shared-private"]) fs.rmSync(host.path("top", name), { recursive: true, force: true });
  fs.rmSync(guest.path("got"), { recursive: true, force: true });
  fs.mkdirSync(guest.path("got"));
  for (const name of ["file", "dir/file", `dir/${SECRET}`, SECRET])
    host.write(`top/shared-private/${name}`, `${SECRET} text\n`);
  for (const name of ["file", "dir/file"]) host.write(`top/shared/${name}`, "open text\n");
  const links = { out: "../shared-private", absolute: host.path("top/shared-private/file"), within: "dir", up: ".." };
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, host.path("top/shared", name));
  guest.write("tree/file", "theirs\n");
  guest.write("tree/dir/file", "theirs\n");
}

const outside = () => [fs.readdirSync(host.path("top")), snapshot(host.path("top/shared-private"))];

/** Every way to use a path. Each resolves to all that the guest was told. */
function actionsOver(sftp) {
  const text = async (reply) => (await reply).bytes.toString();
  const withHandle = async (handle, use) =>
    Buffer.isBuffer(handle) ? use(handle).finally(() => sftp.ask("close", handle)) : handle;
  const sync = (from, to) => copy(from, to, { recursive: undefined, overwrite: undefined, sync: { delete: true } });
  return {
    read: (path) => text(get("/files/read", { path })),
    download: (path) => text(get("/files/content", { path })),
    list: (path) => text(get("/files", { path })),
    search: (path) => text(get("/files/search", { path, pattern: "text" })),
    find: (path) => text(get("/files/search", { path })),
    write: (path) => text(post("/files/write", { path, content: "theirs", createParents: true })),
    edit: (path) => text(post("/files/edit", { path, oldText: "text", newText: "text!" })),
    fetch: (path) => text(copy(`host:${path}`, "local:got")),
    take: (path) => text(copy(`host:${path}`, "local:got", { move: true })),
    send: (path) => text(copy("local:tree/.", `host:${path}`)),
    sendFile: (path) => text(copy("local:tree/file", `host:${path}`)),
    syncFrom: (path) => text(sync(`host:${path}`, "local:got/mirror")),
    syncTo: (path) => text(sync("local:tree", `host:${path}`)),
    get: async (path) =>
      withHandle(await sftp.ask("open", path, Open.read, 0), (handle) => sftp.ask("read", handle, 0n, 99)),
    put: async (path) =>
      withHandle(await sftp.ask("open", path, Open.write | Open.create, 0), (handle) =>
        sftp.ask("write", handle, 0n, "theirs"),
      ),
    chmod: (path) => sftp.ask("setstat", path, 4, 0o751),
    touch: (path) => sftp.ask("setstat", path, 8, 1, 1),
    mkdir: (path) => sftp.ask("mkdir", path, 0),
    remove: (path) => sftp.ask("remove", path),
    rename: (path, other) => sftp.ask("posix-rename@openssh.com", path, other),
    symlink: (path, other) => sftp.ask("symlink", path, other),
    hardlink: (path, other) => sftp.ask("hardlink@openssh.com", path, other),
  };
}

plant();

t.test("a code with bounds refuses whatever would undo them", async (t) => {
  for (const [terms, reason] of [
    [{ folder: "top/shared", allow: ["files.read", "exec"] }, /cannot have exec: it amounts to a shell/],
    [{ folder: "top/shared", allow: ["forward"] }, /every port/],
    [{ port: 80, allow: ["files.write"] }, /amounts to a shell/],
    [{ folder: "~" }, /home folder.*amounts to a shell/],
    [{ folder: ".mesh", readOnly: true }, /state folder/],
    [{ folder: "top/shared/file" }, /not a folder/],
    [{ readOnly: true }, /none was given/],
  ])
    t.match((await host.error("POST", "/v1/codes", terms)).message, reason);
});

t.test("the guest works in its folder, by every route", async (t) => {
  const code = await host.ok("code", "--folder", "top/shared");
  t.match((await guest.mesh("trust", code)).stderr, /only \S+top\/shared\).*Try: mesh ls host:/s);
  const [listed] = (await host.call("GET", "/v1/machines")).guests;
  t.match(listed, { folder: host.path("top/shared"), readOnly: false, allowedHere: ["files.read", "files.write"] });

  const act = actionsOver(await SftpClient.open(t, guest, host));
  for (const path of ["file", "~/file", "within/file", "dir/../file", host.path("top/shared/file")])
    for (const name of ["read", "download", "search"]) t.match(await act[name](path), "open text", `${name} ${path}`);
  t.match(JSON.parse(await act.search("~")), { matches: [{ line: 1 }, { line: 1 }], warning: undefined });
  t.equal(await act.get("within/file"), "open text\n");
  t.match(await act.list("~"), '"within"');
  t.match(await act.edit("file"), "open text!");
  await act.fetch("dir");
  t.match(await act.syncFrom("~"), /"status":"done"/);
  t.same([guest.read("got/dir/file"), guest.read("got/mirror/dir/file")], ["open text\n", "open text\n"]);
  await act.write("new/deep/file");
  await act.send("~");
  await act.syncTo("new");
  t.same(fs.readdirSync(host.path("top/shared/new")), ["dir", "file"]);
  t.equal(host.read("top/shared/dir/file"), "theirs\n");
  for (const [name, ...paths] of [
    ["put", "made"],
    ["hardlink", "made", "twin"],
    ["rename", "twin", "dir/twin"],
    ["chmod", "made"],
    ["touch", "made"],
    ["mkdir", "more"],
    ["remove", "made"],
  ])
    t.equal(await act[name](...paths), "ok", name);

  for (const path of ["..", "../missing", "out/file", "absolute", "/etc/passwd", "up/shared-private"])
    t.equal(codeOf(await get("/files/read", { path })), "path_protected", path);
  t.match((await host.mesh("allow", "guest", "jobs")).stderr, /cannot have jobs: it amounts to a shell/);
  await act.syncTo("~");
  t.same(fs.readdirSync(host.path("top/shared")), ["dir", "file"], "a sync may mirror onto the folder itself");
  t.equal(codeOf(await post("/exec", { command: "true" })), "capability_denied");
});

t.test("a search that stops early leaves no thread, and reads no ignore file through a link", async (t) => {
  plant();
  host.write("top/shared/long", "line\n".repeat(200_000));
  host.write("top/ignore", "long\n");
  fs.symlinkSync("../ignore", host.path("top/shared/.gitignore"));
  t.match((await get("/files/search", { path: "~", pattern: "line", limit: 1 })).body, { truncated: true });
  const isRestricted = (id) => /NoNewPrivs:\s*1/.test(fs.readFileSync(`/proc/self/task/${id}/status`, "latin1"));
  await until(
    "its thread to end",
    () => isRestricted(process.pid) || !fs.readdirSync("/proc/self/task").some(isRestricted),
  );
});

t.test("what a guest writes never has a set-id bit", async (t) => {
  const act = actionsOver(await SftpClient.open(t, guest, host));
  const path = host.path("top/shared/file");
  for (const name of ["write", "edit", "put", "sendFile"]) {
    plant();
    fs.chmodSync(path, 0o4755);
    // With a second name, a transfer too would write in place.
    fs.linkSync(path, `${path}2`);
    await act[name]("file");
    t.equal(fs.readFileSync(path, "utf8"), "open text\n", name);
  }
  await (await SftpClient.open(t, guest, host)).ask("open", "file", Open.read | Open.truncate, 0);
  t.equal(fs.readFileSync(path, "utf8"), "open text\n", "an open that only truncates");
});

t.test("no sequence of requests gets out", async (t) => {
  const act = actionsOver(await SftpClient.open(t, guest, host));
  const name = fc.constantFrom("..", ".", "out", "up", "absolute", "within", "dir", "file", "a", "b", "shared-private");
  const start = fc.constantFrom("", "", "~/", "../shared-private/", `${host.path("top")}/`);
  // Paths are kept inside the scratch folder, in case this ever fails.
  const path = fc
    .tuple(start, fc.array(name, { minLength: 1, maxLength: 3 }), fc.constantFrom("", "", "/", "/."))
    .map(([first, names, last]) => first + names.join("/") + last)
    .filter((text) => text.split(/\.\.|up/).length <= 2 && !/top\/(\.\/)*\.\./.test(text));
  const step = fc.tuple(fc.constantFrom(...Object.keys(act), "symlink", "symlink", "hardlink", "rename"), path, path);
  const property = fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 16 }), async (steps) => {
    plant();
    const before = JSON.stringify(outside());
    for (const [action, ...paths] of steps) if (isSecret(await act[action](...paths))) return false;
    return JSON.stringify(outside()) === before && !isSecret(snapshot(guest.path("got")).join());
  });
  await t.resolves(fc.assert(property, { numRuns: 25 }));
});

t.test("a link that is swapped in leads nowhere", async (t) => {
  plant();
  const [shared, dir] = [host.path("top/shared"), host.path("top/shared/dir")];
  const afterSwap = (safe) => {
    fs.renameSync(dir, `${dir}.old`);
    fs.symlinkSync("../shared-private", dir);
    return fs.readFileSync(safe, "utf8");
  };
  t.equal(confinedSync(shared, "entry", `${dir}/file`, afterSwap), "open text\n", "after the folder was opened");
  t.throws(() => confinedSync(shared, "entry", `${dir}/file`, fs.readFileSync), { code: exactly("ENOENT") }, "before");

  plant();
  const before = outside();
  const swapper = new Worker(
    `const { renameSync, rmSync, symlinkSync, mkdirSync, writeFileSync } = require("fs");
    const dir = require("worker_threads").workerData;
    const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.random());
    for (;;) try {
      renameSync(dir, dir + ".away"); symlinkSync("../shared-private/dir", dir); pause();
      rmSync(dir); renameSync(dir + ".away", dir); pause();
    } catch {
      try {
        for (const path of [dir, dir + ".away"]) rmSync(path, { recursive: true, force: true });
        mkdirSync(dir); writeFileSync(dir + "/file", "open text");
      } catch {}
    }`,
    { eval: true, workerData: dir },
  );
  t.teardown(() => swapper.terminate());
  await once(swapper, "online");
  const act = actionsOver(await SftpClient.open(t, guest, host));
  const told = [];
  for (let round = 0; round < 12; round++) {
    for (const name of ["read", "get", "edit", "write", "put", "chmod", "touch"])
      told.push(await act[name]("dir/file"));
    for (const name of ["list", "fetch", "send", "syncTo"]) told.push(await act[name]("dir"));
    told.push(await act.hardlink("dir/file", `link${round}`), await act.search(round % 2 ? "dir" : "dir/file"));
  }
  await swapper.terminate();
  t.same([...told, ...snapshot(guest.path("got")).map(String)].filter(isSecret), []);
  t.same(outside(), before);
});

t.test("a narrower code cuts a session, and read-only changes nothing", async (t) => {
  plant();
  const earlier = await SftpClient.open(t, guest, host);
  await admit({ folder: "top/shared/dir", readOnly: true });
  t.equal(await earlier.ended, "not_permitted");
  const before = snapshot(host.path("top"));
  for (const action of Object.values(actionsOver(await SftpClient.open(t, guest, host)))) await action("file", "other");
  t.same(snapshot(host.path("top")), before);
  t.equal(guest.read("got/file"), "open text\n");
});

t.test("a port guest reaches that loopback port alone", async (t) => {
  const server = createServer((socket) => socket.end("hello")).listen(0, "127.0.0.1");
  t.teardown(() => server.close());
  await once(server, "listening");
  const { port } = server.address();
  t.match(await admit({ port }), { port, capabilities: ["forward"] });
  const open = (route) => guest.api("GET", `${THERE}/ports/${route}`, undefined, UPGRADE);
  const { socket } = await open(`connect?port=${port}`);
  socket.destroy();
  const key = "0".repeat(32);
  for (const route of [
    `connect?port=${port - 1}`,
    `connect?port=${port}&host=127.0.0.2`,
    `listen?port=${port}&bind=127.0.0.1&key=${key}`,
  ])
    t.equal(codeOf(await open(route)), "not_permitted", route);
  t.equal(codeOf(await get("/files", { path: "~" })), "capability_denied");
});

t.test("a stored grant gives an older release nothing, and survives a restart", async (t) => {
  await admit({ folder: "top/shared" });
  await host.call("PATCH", "/v1/access/guest", { capabilities: ["files.read"] });
  const { guests, codes } = JSON.parse(host.read(".mesh/trust.json"));
  t.same(
    [...guests, ...codes.map(({ grants }) => grants)].flatMap(({ capabilities }) => capabilities),
    [],
  );
  await host.down();
  await host.up();
  t.match((await host.call("GET", "/v1/machines")).guests, [
    { folder: host.path("top/shared"), allowedHere: ["files.read"] },
  ]);
});
