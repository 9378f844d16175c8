import { linkSync, mkdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import t from "tap";
import { MAX_HANDLES } from "../../dist/daemon/features/sftp/server/handles.js";
import { exactly } from "../support/exactly.js";
import { must, startFleet } from "../support/machine.js";
import { needsLinux, needsOnLinux } from "../support/needs.js";
import { Open, requestPacket, SftpClient } from "../support/sftp.js";
import { until } from "../support/wait.js";

const OPENSSH_SERVER = "/usr/lib/openssh/sftp-server";
const NEW_FILE = Open.write | Open.create;

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { inProcess: true });
const allow = (...capabilities) => atlas.call("PATCH", "/v1/access/laptop", { capabilities });
const connect = (t) => SftpClient.open(t, laptop, atlas);
t.beforeEach(() => allow("files.read", "files.write"));

/** The replies to requests that are all sent at once. */
async function answers(client, requests) {
  const replies = await Promise.all(requests.map((request) => client.ask(...request)));
  return replies.map((reply) => (Buffer.isBuffer(reply) ? "handle" : reply));
}

async function allAre(t, client, expected, requests) {
  for (const [index, reply] of (await answers(client, requests)).entries())
    t.equal(reply, expected, requests[index].join(" "));
}

t.test("it answers as OpenSSH's server does", needsOnLinux(OPENSSH_SERVER), async (t) => {
  const requests = [
    ...["stat", "lstat", "realpath", "readlink", "opendir"].flatMap((name) =>
      [
        "file",
        "dir",
        "dir/",
        "link",
        "dirlink",
        "dirlink/",
        "dangling",
        "loop",
        "none",
        "none/x",
        "~",
        "dir/../file",
        "x".repeat(300),
      ].map((path) => [name, `w/${path}`]),
    ),
    ["stat", "w/file/"],
    ["stat", ""],
    ["stat", "~"],
    ["realpath", ""],
    ["open", "w/file", NEW_FILE | Open.exclusive, 0],
    ["open", "w/dangling", NEW_FILE | Open.exclusive, 0],
    ["open", "w/dangling", NEW_FILE, 4, 0o640],
    ["open", "w/dir", NEW_FILE, 0],
    ["open", "w/new/", NEW_FILE, 0],
    ["open", "w/none/x", NEW_FILE, 0],
    ["open", "w/none", Open.write, 0],
    ["open", "/dev/null", NEW_FILE, 0],
    ["open", Buffer.from("w/caf\xe9", "latin1"), NEW_FILE, 0],
    ["mkdir", "w/dir", 0],
    ["mkdir", "w/.", 0],
    ["mkdir", "w/made/", 4, 0o750],
    ["mkdir", "w/none/x", 0],
    ["rmdir", "w/dir"],
    ["rmdir", "w/dirlink"],
    ["rmdir", "w/dirlink/"],
    ["remove", "w/dir"],
    ["remove", "w/file/"],
    ["rename", "w/file", "w/other"],
    ["rename", "w/none", "w/other"],
    ["rename", "w/file", "w/new/"],
    ["rename", "w/link", "w/moved"],
    ["rename", "w/other", "w/made/other"],
    ["rename", "w/made", "w/made/in"],
    ["hardlink@openssh.com", "w/file", "w/hard"],
    ["hardlink@openssh.com", "w/file", "w/hard"],
    ["posix-rename@openssh.com", "w/made/other", "w/dir/inner"],
    ["symlink", "../file", "w/dir/up"],
    ["symlink", "x", "w/file"],
    ["setstat", "w/moved", 5, 2n, 0o4711],
    ["setstat", "w/dir", 1, 0n],
    ["lsetstat@openssh.com", "w/moved", 4, 0o600],
    ["lsetstat@openssh.com", "w/moved", 8, 1, 2],
    ["remove", "w/dirlink"],
    ["statvfs@openssh.com", "w/none"],
    ["expand-path@openssh.com", "~nobody-at-all"],
    ["read", "none", 0n, 1],
    ["close", "none"],
    ["nonsense@example.com"],
  ];
  async function outcome(client) {
    await must(atlas, "rm -rf w; mkdir -p w/dir; cd w; echo file >file; echo other >other; : >dir/inner");
    await must(atlas, "cd w; ln -s file link; ln -s dir dirlink; ln -s absent dangling; ln -s loop loop");
    const replies = await answers(client, requests);
    const tree = await must(atlas, "find w -printf '%M %n %s %p %l\\n' | cat -v | sort");
    return { replies: replies.map((reply, index) => `${requests[index].join(" ")}: ${reply}`), tree };
  }
  t.strictSame(await outcome(await connect(t)), await outcome(await SftpClient.over(atlas.spawn([OPENSSH_SERVER]))));
});

t.test("requests on a handle keep their order", async (t) => {
  const client = await connect(t);
  const log = await client.ask("open", "log", NEW_FILE | Open.read | Open.append, 0);
  const copy = await client.ask("open", "copy", NEW_FILE, 0);
  const lines = Array.from({ length: 200 }, (_, index) => `${index}\n`);
  const replies = await answers(client, [
    ...lines.map((line) => ["write", log, 0n, line]),
    ["read", log, 0n, 2 ** 32 - 1],
    ["read", log, 5000n, 1],
    ["copy-data", log, 2n, 0n, copy, 0n],
    ["copy-data", log, 0n, 0n, log, 0n],
    ["fsync@openssh.com", log],
    ["close", log],
    ["write", log, 0n, "late"],
  ]);
  t.strictSame(replies.slice(lines.length), [lines.join(""), "end", "ok", "failure", "ok", "ok", "failure"]);
  t.equal(atlas.read("copy"), lines.slice(1).join(""));
});

t.test("the state folder is out of reach", needsLinux, async (t) => {
  const key = readFileSync(atlas.path(".mesh/identity.key"));
  const { mode } = statSync(atlas.meshHome);
  linkSync(atlas.path(".mesh/identity.key"), atlas.path("backup.key"));
  atlas.write("mine", "mine");
  const client = await connect(t);
  const oddLink = Buffer.from("\xff", "latin1");
  await allAre(t, client, "ok", [
    ["symlink", ".mesh", "door"],
    ["symlink", ".mesh/planted", "trap"],
    ["symlink", ".mesh/identity.key", oddLink],
    ["symlink", oddLink, "chain"],
  ]);
  await allAre(t, client, "denied", [
    ...[".mesh/identity.key", "door/identity.key", "backup.key", oddLink, "chain"].flatMap((path) => [
      ["open", path, Open.read, 0],
      ["stat", path],
      ["setstat", path, 1, 0n],
    ]),
    ["open", "trap", NEW_FILE, 0],
    ["opendir", "door"],
    ["setstat", "door", 4, 0o777],
    ["lsetstat@openssh.com", "door/", 4, 0o777],
    ["hardlink@openssh.com", ".mesh/identity.key", "stolen"],
    ["hardlink@openssh.com", "mine", "door/planted"],
    ["symlink", "x", "door/planted"],
    ["mkdir", "door/planted", 0],
    ["remove", "door/identity.key"],
    ["rename", ".mesh", "elsewhere"],
    ["rename", atlas.home, `${atlas.home}-moved`],
    ["posix-rename@openssh.com", dirname(atlas.home), `${dirname(atlas.home)}-moved`],
    ["posix-rename@openssh.com", "mine", ".mesh/identity.key"],
  ]);
  t.strictSame(readFileSync(atlas.path(".mesh/identity.key")), key);
  t.equal(statSync(atlas.meshHome).mode, mode);
  t.equal(await client.ask("remove", "door"), "ok");
});

t.test("a FIFO or a device is refused at once", async (t) => {
  await must(atlas, "mkfifo fifo");
  await allAre(t, await connect(t), "failure", [
    ["open", "fifo", Open.read, 0],
    ["open", "fifo", Open.write, 0],
    ["setstat", "fifo", 1, 0n],
    ["open", "/dev/zero", Open.read, 0],
  ]);
});

t.test("each request needs the capability for what it does", async (t) => {
  atlas.write("shared/file", "text");
  symlinkSync("file", atlas.path("shared/link"));
  await allow("files.read");
  const reader = await connect(t);
  const file = await reader.ask("open", "shared/file", Open.read, 0);
  t.equal(await reader.ask("read", file, 0n, 10), "text");
  t.equal(await reader.ask("write", file, 0n, "x"), "no such file", "as for any handle opened to read");
  await allAre(t, reader, "denied", [
    ...[Open.write, Open.read | Open.truncate, Open.read | Open.create].map((flags) => [
      "open",
      "shared/file",
      flags,
      0,
    ]),
    ["fsetstat", file, 4, 0o777],
    ...["setstat", "lsetstat@openssh.com", "mkdir"].map((name) => [name, "shared/file", 4, 0o777]),
    ...["remove", "rmdir"].map((name) => [name, "shared/file"]),
    ...["rename", "posix-rename@openssh.com", "hardlink@openssh.com", "symlink"].map((name) => [
      name,
      "shared/file",
      "shared/new",
    ]),
  ]);

  await allow("files.write");
  t.equal(await reader.ended, "capability_denied", "a session is cut when it loses what it has used");
  const writer = await connect(t);
  await allAre(t, writer, "denied", [
    ...[0, Open.read, Open.read | Open.write].map((flags) => ["open", "shared/file", flags, 0]),
    ["opendir", "shared"],
    ["readlink", "shared/link"],
  ]);
  const appended = await writer.ask("open", "shared/file", Open.write | Open.append, 0);
  t.strictSame(
    await answers(writer, [
      ["stat", "shared"],
      ["read", appended, 0n, 4],
      ["write", appended, 0n, "!"],
    ]),
    ["attributes", "no such file", "ok"],
  );
  t.equal(atlas.read("shared/file"), "text!");

  await allow("exec");
  t.equal(await writer.ended, "capability_denied");
  await t.rejects(connect(t), { code: exactly("capability_denied") });
});

t.test("the audit trail has each file opened or changed, and no look", async (t) => {
  mkdirSync(atlas.path("audited"));
  const client = await connect(t);
  const file = await client.ask("open", "audited/a", NEW_FILE, 0);
  await answers(client, [
    ["write", file, 0n, "12345"],
    ...Array(50).fill(["stat", "audited/a"]),
    ["open", "audited/none", Open.read, 0],
    ["rename", "audited/a", "audited/b"],
    ["open", "audited/b", Open.read, 0],
    ["rmdir", "audited"],
    ["remove", ".mesh/trust.json"],
  ]);
  client.socket.end();
  t.equal(await client.ended, undefined);
  const { entries } = await atlas.call("GET", "/v1/audit");
  const { request } = entries.findLast(({ outcome }) => outcome === "started");
  const own = entries.filter((entry) => entry.request === request);
  t.strictSame(
    own.map(({ action, outcome, detail }) =>
      [action, outcome, detail.path, detail.to].join(" ").replaceAll(atlas.home, "~").trim(),
    ),
    [
      "sftp started",
      "file.write ok ~/audited/a",
      "file.rename ok ~/audited/a ~/audited/b",
      "file.read ok ~/audited/b",
      "file.remove failed ~/audited",
      "sftp refused .mesh/trust.json",
      "sftp ok",
    ],
  );
  t.equal(own.at(-1).detail.bytesWritten, 5);
});

t.test("handles are bounded over a caller's sessions, and freed when one goes", async (t) => {
  const open = ["open", "/dev/null", Open.read, 0];
  const first = await connect(t);
  const second = await connect(t);
  t.strictSame(new Set(await answers(first, Array(MAX_HANDLES).fill(open))), new Set(["handle"]));
  t.strictSame(await answers(second, [open, ["opendir", "."]]), ["failure", "failure"]);
  first.socket.destroy();
  await until("a handle to be free", async () => Buffer.isBuffer(await second.ask(...open)));
});

t.test("a bad request is refused, and a bad length ends the session", async (t) => {
  const client = await connect(t);
  await allAre(t, client, "bad message", [
    ["open", "only a name"],
    ["stat", "a\0b"],
    ["read", "1", 2n ** 63n, 1],
  ]);
  client.write(requestPacket(1, "write", "1", 0n, Buffer.alloc(300_000)));
  t.equal(await client.ended, "invalid_argument");
});
