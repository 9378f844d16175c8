import * as fs from "node:fs";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { DaemonClient } from "../../dist/daemon/client/client.js";
import { override } from "../support/in-process.js";
import { Machine } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { needs, needsLinux, needsRoot } from "../support/needs.js";
import { bytesFor } from "../support/seed.js";
import { until } from "../support/wait.js";
import { arena, attempt, ROOT } from "./lying-source.js";
import { filesIn, git, likeGit, likeRsync, survey, sync } from "./sync-trees.js";
import { a, b, needsGnu, sh, transfer } from "./twin-trees.js";

const MIB = 1024 * 1024;

let trees = 0;
/** A source `s` and a destination `d`, filled by a shell line. */
function pair(line) {
  const top = a.path(`pair${trees++}`);
  fs.mkdirSync(top);
  sh(top, `mkdir s d; ${line}`);
  return { top, s: `${top}/s`, d: `${top}/d` };
}

t.test("generated trees end as with rsync -a, and a dry run foretells it", needsGnu, (t) => likeRsync(t, 8));

t.test("what git lists is sent, and what it ignores is never deleted", needs("git"), (t) => likeGit(t, 6));

t.test("the rules above a folder apply in it, unless they ignore the folder itself", needs("git"), async (t) => {
  const { s, d } = pair(`cd s; mkdir -p app/gen app/inner dist; printf '*.js\n/app/gen\ndist/\n' >.gitignore
    touch app/{a.js,a.ts,gen/b,inner/c.js} dist/d.js`);
  for (const folder of [s, `${s}/app/inner`]) git(folder, "init");
  for (const name of ["app", "dist"]) await sync(`${s}/${name}`, `${d}/${name}`);
  t.strictSame(filesIn(d), ["app/a.ts", "app/inner/c.js", "dist/d.js"]);
});

t.test("--delete keeps what the destination's own rules ignore, on every run", needsLinux, async (t) => {
  const { s, d } =
    pair(`echo data/ >s/.gitignore; echo new >s/cache; mkdir -p d/{old/build,.git,cache} disk; ln -s ../disk d/data
    echo build >d/old/.gitignore; touch d/{old/build/out,old/code,.git/HEAD,cache/kept}`);
  for (const run of ["first", "second"]) {
    const { failures } = await sync(s, d, { delete: true, exclude: ["cache/"] });
    const kept = [".git/HEAD", ".gitignore", "cache/kept", "data", "old/.gitignore", "old/build/out"];
    t.strictSame([filesIn(d), failures.map(({ code }) => code)], [kept, ["not_a_file"]], run);
  }
});

t.test(
  "--delete keeps an excluded link to a folder, and obeys a .gitignore that is excluded",
  needsLinux,
  async (t) => {
    const { s, d } = pair(
      "echo a >s/.gitignore; echo out >d/.gitignore; mkdir disk; ln -s ../disk d/data; touch d/{out,old}",
    );
    t.strictSame((await sync(s, d, { delete: true, exclude: ["data/", ".*"] })).changes, ["delete old"]);
  },
);

t.test("an ignored link is not replaced by the folder of a tracked file", needs("git"), async (t) => {
  const { s, d } = pair("mkdir s/data disk; echo data/ >s/.gitignore; touch s/data/.gitkeep; ln -s ../disk d/data");
  git(s, "init");
  git(s, "add", "-f", "data");
  for (const options of [{}, { delete: true }]) t.equal((await sync(s, d, options)).error?.code, "file_exists");
  t.equal(fs.readlinkSync(`${d}/data`), "../disk");
});

t.test("--delete removes nothing when the source was not read whole", needsLinux, async (t) => {
  const { top, s, d } = pair(
    "mkdir -p {s,d}/{a,z} d/clash; touch s/{new,clash} d/{old,a/old,z/old,clash/old}; mkfifo s/z/pipe",
  );
  for (const source of [s, `${top}/missing`])
    t.match(await sync(source, d, { delete: true }), { status: "failed", deleted: 0, failureCount: 1 });
  t.strictSame(filesIn(d), ["a/old", "clash/old", "new", "old", "z/old"]);
});

t.test(
  "a file that cannot be read holds back --delete, and a read-only folder does not",
  needsRoot("setpriv"),
  async (t) => {
    const box = await new Machine(t, "box", {
      prefix: ["setpriv", "--bounding-set=-dac_override,-dac_read_search"],
    }).up();
    const { top, s, d } = pair(
      "mkdir s/ro; touch s/secret; cp -a s/. d; touch d/ro/old; chmod 555 {s,d}/ro; chmod 0 s/secret",
    );
    t.match(await box.mesh("sync", "--delete", s, d), {
      code: 1,
      stderr: /secret: permission denied.*Nothing was deleted/s,
    });
    sh(top, "chmod 600 s/secret");
    await box.ok("sync", "--delete", s, d);
    t.equal(sh(d, "stat --printf '%n %a, ' * ; ls ro"), "ro 555, secret 600, ");
  },
);

t.test("a caller that may only write learns nothing of the destination", async (t) => {
  const allow = (capabilities) => a.call("PATCH", "/v1/access/b", { capabilities });
  await allow(["files.write"]);
  const content = bytesFor("private", 2 * MIB);
  fs.utimesSync(a.write("drop/big", content), 1e9, 1e9);
  b.write("drop/big", content);
  const run = (sync) => {
    const ends = { sourceMachine: "local", sourcePaths: ["drop"], destMachine: "a", destPath: "drop" };
    return b
      .call("POST", "/v1/transfers", { ...ends, sync })
      .then(({ transferId }) => b.call("GET", `/v1/transfers/${transferId}?waitSec=45`));
  };
  for (const sync of [{ delete: true }, { dryRun: true }]) t.equal((await run(sync)).error?.code, "capability_denied");
  t.match(await run({}), { status: "done", bytesSent: 2 * MIB });
  await allow(["files.read", "files.write"]);
});

t.test("--delete refuses a home or root folder, and spares the source", needsLinux, async (t) => {
  const { top, s, d } = pair(`ln -s ${a.home} home; touch s/f`);
  for (const dest of ["~", ".", "..", "/", `${top}/home`, `${d}/../..`, ".mesh"])
    t.equal((await sync(s, dest, { delete: true, dryRun: true })).error?.code, "path_protected", dest);
  t.strictSame((await sync(s, top, { delete: true })).changes, ["create f", "delete d/", "delete home"]);
  t.strictSame(filesIn(top), ["f", "s/f"]);
});

t.test("a source cannot turn a folder into a link while files are due in it", needsLinux, async (t) => {
  const top = arena(a);
  const orders = { transferId: "x", path: `${top}/dl/new`, names: ["x"], isFolder: false, sync: { exclude: [] } };
  const [folder, leave] = [{ kind: "folder" }, { kind: "leave" }];
  const [file, link] = [
    { kind: "file", name: "victim" },
    { kind: "link", target: `${top}/outside` },
  ];
  await attempt(a, orders, [{ ...folder, root: ROOT }, folder, file, leave, link, leave]);
  t.strictSame(
    [fs.readFileSync(`${top}/outside/victim`, "utf8"), fs.lstatSync(`${top}/dl/new/x`).isDirectory()],
    ["kept", true],
  );
});

t.test("a source cannot write in what is left out", needsLinux, async (t) => {
  const { d } = pair("mkdir d/{.git,private}");
  const sync = { exclude: ["private/"] };
  for (const name of [".git", "private"]) {
    const entries = [{ kind: "folder", root: ROOT }, { kind: "folder", name }, { kind: "file" }];
    await attempt(a, { transferId: name, path: d, names: ["s"], isFolder: false, sync }, entries);
  }
  t.strictSame(filesIn(d), []);
});

t.test("a large file that changed a little sends only the difference", async (t) => {
  const old = Buffer.concat([bytesFor("old", 3 * MIB), Buffer.alloc(MIB), bytesFor("end", MIB + 7)]);
  const splice = (at, removed, added) =>
    Buffer.concat([old.subarray(0, at), bytesFor("new", added), old.subarray(at + removed)]);
  for (const [what, content, mostSent] of [
    ["inserted", splice(MIB - 5, 0, 1001), 20_000],
    ["inserted among zeros", splice(3.5 * MIB, 0, 3), 30_000],
    ["removed from the start", splice(0, 333, 0), 20_000],
    ["changed in place", splice(2 * MIB, 10, 10), 20_000],
    ["appended", splice(old.length, 0, 100), 200],
    ["halves swapped", Buffer.concat([old.subarray(2 * MIB + 1), old.subarray(0, 2 * MIB + 1)]), 30_000],
    ["rewritten", bytesFor("other", 2 * MIB), 2 * MIB],
  ]) {
    fs.utimesSync(a.write("big", old), 1e9, 1e9);
    const { status, bytesSent } = await sync(b.write("big", content), "big");
    t.strictSame([status, fs.readFileSync(a.path("big")).equals(content)], ["done", true], what);
    t.ok(bytesSent <= mostSent, `${bytesSent} bytes were sent`);
  }
});

t.test("holes are not read, by a copy or by a sync", needsLinux, async (t) => {
  const TIB = 2 ** 40;
  const { s, d } = pair("truncate -s 1T s/disk");
  const pieces = [0, MIB - 5000, TIB / 2 + 1, TIB - 200_000].map((offset) => [offset, bytesFor(offset, 100_000)]);
  const put = ([offset, bytes]) => {
    const fd = fs.openSync(`${s}/disk`, "r+");
    fs.writeSync(fd, bytes, 0, bytes.length, offset);
    fs.closeSync(fd);
  };
  const check = async (what) => {
    const { size, blocks } = fs.statSync(`${d}/disk`);
    const read = ([start, { length }]) =>
      fs.createReadStream(`${d}/disk`, { start, end: start + length - 1 }).toArray();
    const found = Buffer.concat((await Promise.all(pieces.map(read))).flat());
    t.strictSame(
      [size, blocks < 2048, found.equals(Buffer.concat(pieces.map(([, bytes]) => bytes)))],
      [TIB, true, true],
      what,
    );
  };
  pieces.forEach(put);
  t.equal((await transfer(`${s}/disk`, d)).status, "done");
  await check("copied");
  pieces.push([TIB / 4, bytesFor("more", 10)]);
  put(pieces.at(-1));
  t.ok((await sync(s, d)).bytesSent < 50_000, "only the difference is sent");
  await check("synced");
});

t.test("--watch follows saves, renames and rules, and sits out a lost link", needsLinux, async (t) => {
  const { top, s, d } = pair(
    "mkdir -p s/src/deep s/build; echo 1 >s/src/a; echo build >s/.gitignore; touch s/build/out",
  );
  const watch = b.start(["sync", "--watch", "--delete", s, `a:${d}`]);
  let isIgnoring = true;
  const follows = async (line) => {
    sh(s, line);
    const wanted = () =>
      survey(s)
        .filter((entry) => !(isIgnoring && entry.startsWith("build")))
        .map(inWholeMs);
    const inWholeMs = (entry) => entry.replace(/(\d{13})\.\d+/, "$1");
    await until(line, () => JSON.stringify(survey(d).map(inWholeMs)) === JSON.stringify(wanted()));
    t.pass(line);
  };
  await follows("true");
  await follows("echo 2 >src/a");
  await follows("echo 3 >src/.a.tmp; mv src/a src/a~; mv src/.a.tmp src/a; rm src/a~");
  await follows("mv src lib; mkdir -p new/er; touch new/er/f");
  await follows("echo 4 >lib/deep/b; chmod +x new/er/f");
  isIgnoring = false;
  await follows("echo none >.gitignore");
  await follows("echo 5 >build/out; rm -r new");
  await follows(`cp -a ${s} ${top}/next; echo 6 >${top}/next/c; mv ${s} ${top}/last; mv ${top}/next ${s}`);
  await a.down();
  sh(s, "echo 7 >lib/a");
  await until("the outage", () => /Waiting to reconnect/.test(watch.errors()));
  await a.up();
  await follows("true");
  t.match(watch.output(), /^update +src\/a$/m);
  watch.kill();
});

t.test(
  "--watch takes a disk that is unmounted for a failure, and not for an empty folder",
  needsRoot("unshare", "nsenter"),
  async (t) => {
    const box = await new Machine(t, "disks", { prefix: ["unshare", "--mount"] }).up();
    const { top, s, d } = pair("true");
    const there = (line) => sh(top, `nsenter -m -t ${box.daemon.pid} sh -ec 'cd ${top}; ${line}'`);
    there("mount -t tmpfs none s; mkdir s/inner; mount -t tmpfs none s/inner; touch s/a s/inner/b");
    const watch = box.start(["sync", "--watch", "--delete", s, d]);
    await until("the first pass", () => /Watching/.test(watch.errors()));
    for (const folder of ["s/inner", "s"]) {
      there(`umount -l ${folder}`);
      await until("the failure", () => watch.errors().includes(`${folder} is no longer mounted`));
      t.strictSame(filesIn(d), ["a", "inner/b"], folder);
    }
    there("mount -t tmpfs none s; touch s/c");
    await until("the disk's return", () => filesIn(d).join() === "c");
    watch.kill();
  },
);

t.test("a reader that pauses for longer than a peer may be silent gets each change once", needsLinux, async (t) => {
  const { s, d } = pair(`cd s; for i in {1..15}; do mkdir ${"n".repeat(250)}; cd n*; done; touch {1..2000}`);
  override(t, { transferSilence: 3000 });
  const request = { sourceMachine: "b", sourcePaths: [s], destMachine: "a", destPath: d, sync: { dryRun: true } };
  const reply = await new DaemonClient(a.meshHome).fetch("POST /v1/transfers/run", request);
  await until("a backlog", async () => (await a.call("GET", "/v1/transfers")).transfers.at(-1).changeCount > 100);
  await sleep(4500);
  t.match(JSON.parse((await text(reply)).trim().split("\n").at(-1)), { status: "done", changeCount: 2015 });
});

t.test("the command and the tool", async (t) => {
  b.write("proj/src/main.c", "");
  a.write("proj/old", "");
  const dry = await b.mesh("sync", "--delete", "-n", "proj/", "a:proj");
  t.match(dry, { code: 0, stderr: /Would sync 1 file, 1 deleted\. Nothing was changed/ });
  t.equal(dry.stdout, "create     src/\ncreate     src/main.c\ndelete     old\n");
  const many = await b.mesh("sync", "proj", "a,b:mirror");
  t.match(many, { code: 0, stderr: /a: Synced 1 file.*Succeeded on 2 of 2/s });
  t.strictSame([filesIn(a.path("mirror")), filesIn(b.path("mirror"))], [["src/main.c"], ["src/main.c"]]);

  const { client, tool } = await startBridge(t, b);
  const ends = { source_machine_id: "local", source_path: "proj", dest_machine_id: "a", dest_path: "proj" };
  t.match(await tool("file_sync", { ...ends, delete: true }), { status: "done", files: 1, deleted: 1, changeCount: 3 });
  t.strictSame(filesIn(a.path("proj")), ["src/main.c"]);
  const { description, inputSchema } = (await client.listTools()).tools.find(({ name }) => name === "file_sync");
  t.ok(
    description.length + JSON.stringify(inputSchema).length < 900,
    `${description.length + JSON.stringify(inputSchema).length}`,
  );
});
