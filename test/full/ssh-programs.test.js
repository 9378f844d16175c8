// Programs that run ssh, unchanged, with no sshd on the other side.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { userInfo } from "node:os";
import t from "tap";
import { freePort, must, startFleet } from "../support/machine.js";
import { needs, needsRoot } from "../support/needs.js";
import { sshFrom } from "../support/ssh.js";
import { startSshd } from "../support/sshd.js";
import { until } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { env: { LANG: "C.UTF-8" } });
const { config, start } = sshFrom(laptop);
const ssh = `ssh -F ${config}`;
const me = userInfo().username;
const data = randomBytes(3_000_000);
laptop.write("tree/a b/é.bin", data);

t.test("git clones with protocol 2, and pushes", needs("ssh", "git"), async (t) => {
  const git = "git -c user.name=a -c user.email=a@example.com -c init.defaultBranch=main";
  await must(
    atlas,
    `${git} init -q seed && ${git} -C seed commit -q --allow-empty -m one && git clone -q --bare seed repo`,
  );
  const trace = laptop.path("trace");
  await must(laptop, `GIT_SSH_COMMAND='${ssh}' GIT_TRACE_PACKET=${trace} git clone -q atlas.mesh:repo copy`);
  t.match(readFileSync(trace, "utf8"), /< version 2$/m);

  await must(laptop, `cp -r tree copy && cd copy && git add . && ${git} commit -qm two`);
  await must(laptop, `GIT_SSH_COMMAND='mesh ssh -F none' git -C copy push -q ssh://${me}@atlas/~/repo main`);
  t.equal(await must(atlas, "git -C repo rev-parse main"), await must(laptop, "git -C copy rev-parse main"));
});

t.test("rsync copies both ways", needs("ssh", "rsync"), async (t) => {
  await must(laptop, `rsync -a -e '${ssh}' tree atlas.mesh:`);
  await must(laptop, `rsync -a -e 'mesh ssh -F none' ${me}@atlas:tree/ back`);
  t.ok(readFileSync(laptop.path("back/a b/é.bin")).equals(data));
});

t.test("sshfs mounts a folder", needsRoot("ssh", "sshfs"), async (t) => {
  atlas.write("served/old", "old");
  mkdirSync(laptop.path("mount"));
  const sshfs = laptop.spawn(["sshfs", "-f", "-F", config, "atlas.mesh:served", "mount"]);
  t.teardown(async () => {
    execFileSync("umount", ["-l", laptop.path("mount")]);
    await sshfs.done;
  });
  await until("the mount", () => existsSync(laptop.path("mount/old")));
  const work =
    "cp -a ../tree . && echo new >draft && mv draft old && ln -s old link && chmod 600 old && df . >/dev/null";
  t.equal(await must(laptop, `cd mount && ${work} && cat link && diff -r ../tree tree`), "new\n");
  t.equal(await must(atlas, "cd served && stat -c %a old && readlink link && ls"), "600\nold\nlink\nold\ntree\n");
});

t.test("Ansible runs a play", needs("ssh", "ansible-playbook"), async (t) => {
  const tasks = [
    { copy: { src: "tree/a b/é.bin", dest: atlas.path("copied") } },
    { shell: "echo $HOME > ran", args: { chdir: atlas.home } },
    { fetch: { src: atlas.path("ran"), dest: "fetched", flat: true } },
  ];
  const vars = { ansible_python_interpreter: "/usr/bin/python3", ansible_remote_tmp: atlas.path("tmp") };
  laptop.write("play.json", JSON.stringify([{ hosts: "all", gather_facts: false, vars, tasks }]));
  t.teardown(() => laptop.sh(`for s in .ansible/cp/*; do ${ssh} -S $s -O exit atlas.mesh; done`));
  const { code, stdout } = await laptop.sh(
    `ansible-playbook -i atlas.mesh, --ssh-common-args '-F ${config}' play.json`,
  );
  t.equal(code, 0, stdout);
  t.ok(readFileSync(atlas.path("copied")).equals(data));
  t.equal(laptop.read("fetched"), `${atlas.home}\n`);
});

t.test("mosh starts its server, and finds it by SSH_CONNECTION", needs("ssh", "mosh", "script"), async (t) => {
  const mosh = `mosh --ssh='${ssh}' --experimental-remote-ip=remote atlas.mesh -- sh -c 'read word; echo $word >typed'`;
  const child = laptop.spawn(["env", "TERM=xterm", "script", "-qec", `stty cols 80 rows 24; ${mosh}`, "/dev/null"]);
  await child.waitFor(/\[\?1h/);
  child.stdin.write("hello\r");
  t.match(await child.done, { code: 0, stdout: "mosh is exiting" });
  t.equal(atlas.read("typed"), "hello\n");
});

t.test("what VS Code does: a server started through stdin, and reached through SOCKS", needs("ssh"), async (t) => {
  const socksPort = await freePort();
  const child = start("ssh", ["-T", "-D", `127.0.0.1:${socksPort}`, "-o", "ConnectTimeout=60", "atlas.mesh", "bash"]);
  t.teardown(async () => {
    process.kill(await atlas.pidFrom("server.pid"));
    child.stdin.end();
    await child.done;
  });
  child.stdin.write(`cat >server.js <<'END'
const server = require("net").createServer((socket) => socket.pipe(socket));
server.listen(0, "127.0.0.1", () => console.log("listeningOn==" + server.address().port + "=="));
END
nohup '${process.execPath}' server.js >server.log 2>&1 </dev/null &
echo $! >server.pid
until grep listeningOn server.log; do sleep 0.1; done
`);
  const port = Number((await child.waitFor(/listeningOn==(\d+)==/))[1]);

  async function echoThroughSocks() {
    const socket = connect(socksPort, "127.0.0.1");
    socket.write(Buffer.from([5, 1, 0]));
    await once(socket, "data");
    socket.write(Buffer.from([5, 1, 0, 1, 127, 0, 0, 1, port >> 8, port & 255]));
    await once(socket, "data");
    return Buffer.concat(await socket.end(data).toArray()).equals(data);
  }
  // It keeps one connection for management and one for extensions.
  t.same(await Promise.all([echoThroughSocks(), echoThroughSocks()]), [true, true]);
  t.equal(child.errors(), "");
});

t.test("mesh ssh -J reaches an ordinary sshd through a machine", needs("ssh", "sshd"), async (t) => {
  const words = await startSshd(t, atlas, laptop);
  const { code, stdout, stderr } = await laptop.mesh("ssh", "-J", `${me}@atlas`, ...words, "echo $SSH_CONNECTION");
  t.same({ code, stderr }, { code: 0, stderr: "" });
  t.match(stdout, new RegExp(` ${words[words.indexOf("-p") + 1]}\n$`));
  t.match(await laptop.mesh("ssh", "-J", "nowhere", ...words, "true"), { code: 255, stderr: "No machine is known" });
});
