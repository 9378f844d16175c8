// Every step is done twice, on twin trees: by mesh, and by the program whose result is the right one.
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import t from "tap";
import { needs, needsLinux, needsRoot } from "../support/needs.js";
import { a, b, both, generatedSteps, needsGnu, sh, transfer, twin } from "./twin-trees.js";

t.test("links, .. and repeats give what cp and mv give", needsGnu, async (t) => {
  const setUp = `mkdir -p {s,d}/releases/v2 s/dir; for side in s d; do (cd $side; ln -s releases/v2 cur; ln -s v2.txt now
    ln -s loop loop; ln -s none broken; for f in v2.txt config releases/config releases/v2/f; do echo $side/$f >$f; done); done`;
  for (const [program, source, dest] of [
    ["cp -r", "s/now", "d/current"],
    ["cp -r", "s/loop", "d/loop"],
    ["cp -r", "s/broken", "d/broken"],
    ["cp", "s/config", "d/cur/../config"],
    ["cp", "s/cur/../config", "d/new"],
    ["mv", "s/cur/../config", "d/cur/../config"],
    ["cp", "s/config", "d/now"],
    ["mv", "s/config", "d/now"],
    ["mv", "s/now", "d/now"],
    ["cp", "s/config", "d/broken"],
    ["cp", "s/config", "d/missing/../new"],
    ["cp", "s/config", "d/missing/."],
    ["cp", "s/config/", "d/new"],
    ["cp", "s/config", "d/config/"],
    ["cp -r", "s/cur/", "d/new"],
    ["cp -r", "s/cur/..", "d/new"],
    ["cp -r", "s/dir", "d/broken"],
    ["cp -r", "s/releases", "d/new"],
    ["cp -r", "s/dir", "d/broken/"],
    ["mv", "s/cur/", "d/new"],
  ]) {
    const tops = twin((top) => sh(top, setUp));
    for (const run of ["", ", again"]) {
      const { found, wanted } = await both(tops, program, source, dest);
      t.strictSame(found, wanted, `${program} ${source} ${dest}${run}`);
    }
  }
});

t.test("generated trees and paths give what cp, mv and rsync give", needsGnu, (t) => generatedSteps(t, 6));

t.test("a copy skips only what it has compared by content", needsLinux, async (t) => {
  const stamp = "touch -d 2020-01-01 *";
  fs.mkdirSync(b.path("same"));
  sh(b.path("same"), `echo 1.0.1 >VERSION; seq 500000 >big; truncate -s 5M holes; : >empty; ${stamp}`);
  const copy = async (options) => {
    const { files, unchanged, bytesSent, failures, destPath } = await transfer("same", ".", {
      recursive: true,
      ...options,
    });
    t.equal(destPath, a.path("same"));
    return { files, unchanged, isCheap: bytesSent === 0, codes: failures.map(({ code }) => code) };
  };
  await copy();
  t.strictSame(await copy(), { files: 0, unchanged: 4, isCheap: true, codes: [] });
  sh(b.path("same"), `for f in VERSION big holes; do printf 9 | dd of=$f conv=notrunc status=none; done; ${stamp}`);
  const codes = Array(3).fill("file_exists");
  t.strictSame(await copy({ overwrite: false }), { files: 0, unchanged: 1, isCheap: true, codes });
  t.strictSame(await copy(), { files: 3, unchanged: 1, isCheap: false, codes: [] });
  t.equal(sh(a.home, `diff -r same ${b.path("same")}`), "");
});

t.test("a copy over a file keeps its ACL, its group and its other names", needsRoot("setfacl", "mount"), async (t) => {
  const [ours, theirs] = twin((top) =>
    sh(
      top,
      `mkdir s d; for f in acl linked group bound inherits; do echo new $f >s/$f; echo old >d/$f; done; echo old >under
       chmod 600 d/{acl,linked} under; setfacl -m u:1234:rw d/acl; ln d/linked other; chgrp 1234 d/group; chmod 640 d/group
       setfacl -d -m u:4321:rw d`,
    ),
  );
  // The daemons and this process share their mounts.
  for (const top of [ours, theirs]) {
    sh(top, "mount --bind under d/bound");
    t.teardown(() => sh(top, "umount -l d/bound"));
  }
  const { found, wanted } = await both([ours, theirs], "cp -r", "s/.", "d");
  t.strictSame(found, wanted);
  t.equal(sh(ours, "getfacl -n d/* other"), sh(theirs, "getfacl -n d/* other"));
  t.equal((await transfer(`${ours}/s/.`, `${ours}/d`, { recursive: true })).unchanged, 5);
  t.equal(sh(ours, "getfacl -n d/* other"), sh(theirs, "getfacl -n d/* other"), "and so does a second copy");
});

t.test("a copy over a file or folder opens it to nobody new", needsLinux, async (t) => {
  const [top] = twin((top) =>
    sh(
      top,
      `mkdir -p {s,d}/{folder,sticky} s/fresh; for f in private script secret; do echo new >s/$f; echo older >d/$f; done
       echo same >s/same; cp -p s/same d/same; chmod 644 s/{private,same} d/{script,secret}; chmod 755 s/{script,folder}
       chmod 600 d/{private,same} s/secret; chmod 700 d/folder; chmod 777 s/{sticky,fresh}; chmod 1777 d/sticky`,
    ),
  );
  t.equal((await transfer(`${top}/s/.`, `${top}/d`, { recursive: true })).status, "done");
  t.equal(
    sh(`${top}/d`, "stat --printf '%n %a, ' *"),
    "folder 700, fresh 777, private 600, same 600, script 755, secret 600, sticky 1777, ",
  );
});

t.test("a user's file that is named like a partial one is reported, and a real one is left out", async (t) => {
  for (const name of ["mine", "1-2"]) b.write(`named/.mesh-partial-${name}`, "");
  const { failures } = await transfer("named", ".", { recursive: true });
  t.match(failures, [{ message: /"\.mesh-partial-mine"/ }]);
  t.equal(failures.length, 1);
});

t.test("a file that is being written through a memory map is not moved away", needs("python3"), async (t) => {
  b.write("mapped", Buffer.alloc(20_000_000));
  const script = `import mmap
file = open("mapped", "r+b")
view = mmap.mmap(file.fileno(), 0)
view[0] = 1
print(flush=True)
for count in range(2 ** 62): view[:8] = count.to_bytes(8, "big")`;
  const writer = spawn("python3", ["-c", script], { cwd: b.home });
  t.teardown(() => writer.kill());
  await once(writer.stdout, "data");
  t.equal((await transfer("mapped", "mapped", { move: true })).error?.code, "file_changed");
  t.ok(fs.existsSync(b.path("mapped")));
});
