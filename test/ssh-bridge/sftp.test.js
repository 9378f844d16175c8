import { readFileSync } from "node:fs";
import t from "tap";
import { must, startFleet } from "../support/machine.js";
import { needs, needsOnLinux } from "../support/needs.js";
import { bytesFor } from "../support/seed.js";
import { sshFrom } from "../support/ssh.js";

const OPENSSH_SERVER = "/usr/lib/openssh/sftp-server";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { inProcess: true });
const { scp, sftp } = sshFrom(laptop);
const allow = (...capabilities) => atlas.call("PATCH", "/v1/access/laptop", { capabilities });
const big = bytesFor("big", 3_000_000);
laptop.write("big", big);

t.test("scp carries a tree there and back, with its modes, times and odd names", needsOnLinux("scp"), async (t) => {
  await must(
    laptop,
    "mkdir -p tree/sub/empty; cp big tree; cd tree/sub; echo x >$'caf\\xe9'; : >'a b ü'; touch {1..150}",
  );
  await must(laptop, "chmod 750 tree/sub; chmod 604 tree/big; find tree -exec touch -d 2001-02-03 {} +");
  t.has(await scp("-rp", "tree", "atlas.mesh:~/"), { code: 0, stderr: "" });
  t.has(await scp("-rp", "atlas.mesh:tree", "back"), { code: 0, stderr: "" });
  const describe = (machine, folder) =>
    must(machine, `cd ${folder}; { find -printf '%M %T@ %p\\n'; find -type f -exec cksum {} +; } | cat -v | sort`);
  t.equal(await describe(atlas, "tree"), await describe(laptop, "tree"));
  t.equal(await describe(laptop, "back"), await describe(laptop, "tree"));
});

t.test("sftp prints what it does with OpenSSH's server", needsOnLinux("sftp", OPENSSH_SERVER), async (t) => {
  const steps = `cd batch
    pwd
    reput ${laptop.path("big")} half
    reget half ${laptop.path("fetched")}
    put -f ${laptop.path("big")} new
    cp new copy
    ln -s new soft
    ln new hard
    chmod 2750 new
    rename copy old
    -get none
    -mkdir half
    -rmdir .
    rm hard
    ls -1
    ls -l kept
    ls -lan kept/`.replace(/^ +/gm, "");
  async function outcome(run) {
    await must(atlas, "rm -rf batch; mkdir -p batch/kept/in; cd batch/kept; echo x >f; chmod 4755 f; ln -s f l");
    await must(atlas, "touch -h -d 2001-02-03 batch/kept/{.,*}");
    atlas.write("batch/half", big.subarray(0, 1_000_000));
    laptop.write("fetched", big.subarray(0, 500_000));
    const { code, stdout, stderr } = await run(`${steps}\n`);
    t.ok(readFileSync(laptop.path("fetched")).equals(big), "both resumed copies are whole");
    const tree = await must(atlas, "find batch -printf '%M %n %s %p\\n' | sort; cksum batch/old");
    // The folder above has a new time.
    return { code, stdout: stdout.replace(/^.*\/\.\.$/m, ""), stderr, tree };
  }
  t.strictSame(
    await outcome((batch) => sftp("atlas.mesh", batch)),
    await outcome((input) => atlas.spawn(["sftp", "-b", "-", "-D", OPENSSH_SERVER], { input }).done),
  );
});

t.test("a caller with one file capability can use it, and hears why not the other", needs("scp"), async (t) => {
  await allow("files.write");
  t.has(await scp("big", "atlas.mesh:dropped"), { code: 0, stderr: "" });
  t.match(await scp("atlas.mesh:dropped", "."), {
    code: 1,
    stderr: /^mesh: atlas does not grant laptop the files.read/m,
  });
  await allow("files.read");
  t.has(await scp("atlas.mesh:dropped", "."), { code: 0, stderr: "" });
  t.ok(readFileSync(laptop.path("dropped")).equals(big));
  t.match(await scp("big", "atlas.mesh:"), { code: 1, stderr: /^mesh: atlas does not grant laptop the files.write/m });
  t.match(await scp("atlas.mesh:.mesh/identity.key", "."), { code: 1, stderr: /^mesh: .* state folder/m });
  await allow("exec");
  t.match(await scp("big", "atlas.mesh:"), { code: 255, stderr: /^mesh: atlas does not grant laptop/ });
});
