// Copies onto file systems that only root can mount.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import t from "tap";
import { must, startFleet } from "../support/machine.js";
import { needsRoot } from "../support/needs.js";

const { laptop, atlas, nas } = await startFleet(t, ["laptop", "atlas", "nas"], { inProcess: true });

t.test("a file that is its own destination through a mount is not deleted", needsRoot("mount"), async (t) => {
  await must(nas, "mkdir -p from/in to/from/in && echo only >from/in/copy");
  execFileSync("mount", ["--bind", nas.path("from/in"), nas.path("to/from/in")]);
  t.teardown(() => execFileSync("umount", ["-l", nas.path("to/from/in")]));
  for (const flags of [["-n"], []]) {
    t.equal((await nas.mesh("mv", ...flags, "from", "to")).code, 1);
    t.equal(nas.read("from/in/copy"), "only\n");
  }
});

t.test("a full disk names the machine and the file, and leaves the old one whole", needsRoot("mount"), async (t) => {
  mkdirSync(atlas.path("small"));
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=1m", "tmpfs", atlas.path("small")]);
  t.teardown(() => execFileSync("umount", ["-l", atlas.path("small")]));
  atlas.write("small/big", "old");
  laptop.write("big", randomBytes(3_000_000));
  t.match(await laptop.mesh("mv", "big", "atlas:small"), {
    code: 1,
    stderr: /On atlas: .*small\/big could not be written: no space/,
  });
  t.strictSame(
    [atlas.read("small/big"), readdirSync(atlas.path("small")), existsSync(laptop.path("big"))],
    ["old", ["big"], true],
  );
  execFileSync("mount", ["-o", "remount,ro", atlas.path("small")]);
  t.match(await laptop.mesh("cp", "big", "atlas:small"), {
    code: 1,
    stderr: /On atlas: .*small\/big is on a read-only/,
  });
});
