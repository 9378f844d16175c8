import { existsSync, linkSync, lstatSync, mkdirSync, readdirSync, statSync } from "node:fs";
import t from "tap";
import { parseLocation } from "../../dist/cli/locations.js";
import { borrowPartialPath, partialPath } from "../../dist/daemon/features/transfers/server/receiver/partials.js";
import { must, startFleet } from "../support/machine.js";

const { laptop, atlas, nas } = await startFleet(t, ["laptop", "atlas", "nas"], { inProcess: true });
/** Names, kinds, modes, times, link targets and contents. */
const survey = (machine, folder) =>
  must(
    machine,
    `cd ${folder} && find . -printf '%p %y %m %Ts %l\\0' | sort -z | od -c && find . -type f -print0 | sort -z | xargs -0r sha1sum`,
  );

await must(
  laptop,
  String.raw`mkdir -p tree/{empty,locked,deep/er} && cd tree && echo x >locked/f && head -c 3000000 /dev/urandom >deep/er/big &&
   touch -- zero 'a b' -rf '名前😀' $'new\nline' $'latin\xe9' 'back\slash' && echo '#!/bin/sh' >run && chmod 751 run &&
   ln -s nowhere dangling && ln -s loop loop && ln -s /etc outside && touch -hd 2001-02-03 run dangling deep && chmod 555 locked`,
);

t.test("a tree arrives as it was, between any two machines", async (t) => {
  const original = await survey(laptop, "tree");
  t.match(await laptop.json("cp", "-r", "tree", "atlas:"), { status: "done", files: 13, unchanged: 0 });
  await laptop.ok("cp", "-r", "atlas:tree", "nas:~/renamed");
  await laptop.ok("cp", "-r", "nas:renamed", "back");
  await laptop.ok("cp", "-r", "back", "again");
  for (const [machine, folder] of [
    [atlas, "tree"],
    [nas, "renamed"],
    [laptop, "again"],
  ])
    t.equal(await survey(machine, folder), original, folder);

  await must(laptop, "echo changed >tree/zero");
  t.match(await laptop.json("cp", "-r", "tree", "atlas:"), { files: 1, unchanged: 12, bytesSent: 8 });
  await laptop.ok("cp", "-r", "--exclude", "deep/er", "--exclude", "[a-n]*[ge]", "tree/.", "nas:some");
  t.strictSame(
    ["deep", "deep/er", "dangling", "run"].map(
      (name) => lstatSync(nas.path("some", name), { throwIfNoEntry: false }) !== undefined,
    ),
    [true, false, false, true],
  );
});

t.test("a move clears the second name that a crash left on a file which had just been placed", async (t) => {
  await must(laptop, "mkdir placed && echo small >placed/small && head -c 2000000 /dev/urandom >placed/large");
  await laptop.ok("cp", "-r", "placed", "atlas:");
  const [small, large] = ["small", "large"].map((name) => atlas.path("placed", name));
  const { partial, release } = borrowPartialPath(small);
  release();
  linkSync(small, partial);
  linkSync(large, partialPath(large));
  const request = { sourceMachine: "local", sourcePaths: ["placed"], destMachine: "atlas", destPath: "~", move: true };
  const { transferId } = await laptop.call("POST", "/v1/transfers", request);
  t.match(await laptop.call("GET", `/v1/transfers/${transferId}?waitSec=40`), { status: "done" });
  t.strictSame(readdirSync(atlas.path("placed")).sort(), ["large", "small"]);
  t.equal(atlas.read("placed/small"), "small\n");
});

t.test("a sparse file stays sparse", async (t) => {
  await must(laptop, "truncate -s 100M holes && echo middle | dd of=holes bs=1 seek=50000001 conv=notrunc status=none");
  t.ok((await laptop.json("cp", "holes", "atlas:")).bytesSent < 10_000);
  t.ok(statSync(atlas.path("holes")).blocks < 100);
  t.equal((await laptop.sh(`cmp holes ${atlas.path("holes")}`)).code, 0);
});

t.test("what cannot be done is said, and the rest is done", async (t) => {
  await must(laptop, "mkdir odd && mkfifo odd/fifo && echo kept >odd/file && ln -s .mesh sneaky");
  for (const [args, stderr] of [
    [["cp", "tree", "atlas:x"], /On laptop: .*tree is a folder.*\n.*-r/],
    [["cp", "atlas:nothing", "."], /On atlas: .*nothing does not exist/],
    [["cp", "tree/run", "atlas:no/such/"], /On atlas: The folder .*no does not exist/],
    [["cp", "tree/run", "atlas:nofolder/"], /The folder .*nofolder does not exist/],
    [["cp", "-r", "odd", "atlas:"], /fifo is a pipe, socket or device/],
    [["cp", "sneaky/identity.key", "atlas:"], /state folder/],
    [["cp", "tree/run", "atlas:.mesh/"], /state folder/],
    [["cp", "-r", ".mesh", "atlas:stolen"], /state folder/],
    [["cp", "tree/run", "again/run", "atlas:"], /would be one name/],
    [["mv", "tree/run", "tree/"], /onto itself/],
    [["mv", "tree", "tree/deep"], /into itself/],
    [["mv", "tree/run", `atlas:${laptop.path("tree")}`], /onto itself/],
  ]) {
    t.match(await laptop.mesh(...args), { code: 1, stderr }, args.join(" "));
  }
  t.equal(atlas.read("odd/file") + laptop.read("tree/run"), "kept\n#!/bin/sh\n");
  t.strictSame(parseLocation("C:\\data", "/here", "linux").machine, "local");
  t.strictSame(parseLocation("win:C:\\data", "/here", "linux"), { machine: "win", path: "C:\\data" });
  t.strictSame(parseLocation("./a:b", "/here", "linux"), { machine: "local", path: "/here/./a:b" });
});

t.test("the source's audit trail says what was sent, and what was not", async (t) => {
  nas.write("present", "x");
  for (const [sources, outcome, detail] of [
    [["present"], "ok", { files: 1, failures: 0 }],
    [[".mesh/identity.key"], "refused", { files: 0, failures: 1, error: "path_protected" }],
    [["absent"], "failed", { files: 0, failures: 1, error: "file_not_found" }],
    [["absent", "present"], "failed", { files: 1, failures: 1 }],
  ]) {
    await must(laptop, "rm -rf fetched && mkdir fetched");
    await laptop.mesh("cp", ...sources.map((source) => `nas:${source}`), "fetched");
    const { entries } = await nas.call("GET", "/v1/audit");
    t.has(
      entries.findLast(({ action }) => action === "transfer.send"),
      { outcome, detail },
      sources.join(" "),
    );
  }
});

t.test("a move deletes only what was stored, and needs the right to", async (t) => {
  await must(
    atlas,
    "mkdir -p out/{done,part} && seq 900000 >out/done/big && echo a >out/part/a && echo b >out/part/b.log && echo new >out/taken",
  );
  nas.write("out/taken", "old");
  await atlas.ok("allow", "laptop", "files.read");
  t.match(await laptop.mesh("mv", "atlas:out", "nas:"), { code: 1, stderr: /files.write/ });
  await atlas.ok("allow", "laptop", "default");

  t.match(await laptop.mesh("mv", "-n", "--exclude", "*.log", "atlas:out", "nas:"), {
    code: 1,
    stderr: /On nas: .*taken already exists/,
  });
  t.strictSame(readdirSync(atlas.path("out"), { recursive: true }).sort(), ["part", "part/b.log", "taken"]);
  t.equal(nas.read("out/taken") + nas.read("out/part/a") + nas.read("out/done/big").slice(-7), "olda\n900000\n");
  await laptop.ok("mv", "atlas:out", "nas:");
  t.notOk(existsSync(atlas.path("out")));
});

t.test("no move loses a file to itself or to a namesake", async (t) => {
  await must(
    nas,
    "mkdir -p store links one two both p/x/x && echo data >store/d && ln -s ../store/d links/d && seq 400000 >one/f && seq 500000 >two/f",
  );
  await must(nas, "echo outer >p/x/f && echo inner >p/x/x/f");
  t.match(await nas.mesh("mv", "links/d", "store/"), { code: 1, stderr: /onto itself/ });
  t.match(await nas.mesh("mv", "one/.", "two/.", "both"), { code: 1, stderr: /would be one name/ });
  t.match(await nas.mesh("mv", "p/x/.", "p"), { code: 1, stderr: /into itself/ });
  t.strictSame(
    ["store/d", "both/f", "two/f", "p/f", "p/x/x/f"].map((name) => nas.read(name).slice(-7)),
    ["data\n", "400000\n", "500000\n", "outer\n", "inner\n"],
  );
});

t.test("a move that was cut before it deleted is finished, though it may replace nothing", async (t) => {
  await must(
    atlas,
    "mkdir half && cd half && seq 900000 >big && seq 9 >small && truncate -s 5M sparse && ln -s big link && echo ours >like",
  );
  await laptop.ok("cp", "-r", "atlas:half", "nas:");
  await must(nas, "touch -r half/like time && echo them >half/like && touch -r time half/like");
  const { stdout } = await laptop.mesh("mv", "-n", "--json", "atlas:half", "nas:");
  t.match(JSON.parse(stdout), { files: 4, failureCount: 1, error: { message: /like already exists/ } });
  t.ok(JSON.parse(stdout).bytesSent < 1024 * 1024, "and is not sent again");
  t.strictSame([readdirSync(atlas.path("half")), nas.read("half/like")], [["like"], "them\n"]);
});

t.test("wildcards in a remote source", async (t) => {
  await must(atlas, "mkdir -p runs/{1,2} && touch runs/{1/a,2/b,2/.c}.log runs/2/d.txt runs/{i,'[id]'}.tsx runs/file");
  const fetched = async (folder, source) => {
    mkdirSync(laptop.path(folder));
    await laptop.ok("cp", source, folder);
    return readdirSync(laptop.path(folder));
  };
  t.strictSame(await fetched("logs", "atlas:r*/*/*.log"), ["a.log", "b.log"]);
  t.strictSame(await fetched("literal", "atlas:~/runs/[id].tsx"), ["[id].tsx"]);
  t.strictSame(await fetched("some", "atlas:runs/*/d.txt"), ["d.txt"]);
  atlas.write("runs/trap\\./.profile", "");
  t.match(await laptop.mesh("cp", "-r", "atlas:runs/trap*", "logs"), { code: 1, stderr: /taken for a path/ });
  await laptop.ok("cp", "-r", "atlas:runs/trap\\.", "some");
  t.strictSame(readdirSync(laptop.path("some")), ["d.txt", "trap\\."], "a backslash is part of a name");
  for (const pattern of ["runs/*.none", "~/none?/a", "runs/[xy]/"])
    t.match(
      await laptop.mesh("cp", `atlas:${pattern}`, "."),
      { code: 1, stderr: /^mesh: On atlas: Nothing matches \// },
      pattern,
    );
  t.match(await laptop.mesh("cp", "atlas:runs/*.none", "atlas:runs/absent", "atlas:runs/f*", "logs"), {
    code: 1,
    stderr: /Copied 1 file.*\n.*Nothing matches .*runs\/\*\.none\.\n.*runs\/absent does not exist/,
  });
});

t.test("a machine's name without its colon is a local path, with a warning", async (t) => {
  laptop.write("note", "x");
  t.match(await laptop.mesh("cp", "note", "nas"), { code: 0, stderr: /Warning: .*"nas:"/ });
  t.equal(laptop.read("nas"), "x");
  for (const dest of ["./nas", "nas:", "note2"]) t.notMatch((await laptop.mesh("cp", "note", dest)).stderr, /Warning/);
});
