// mesh add, against a real sshd.
import { existsSync, readdirSync, rmSync } from "node:fs";
import t from "tap";
import { shellQuote } from "../../dist/daemon/base/text.js";
import { Machine } from "../support/machine.js";
import { needsRoot, skipIf } from "../support/needs.js";
import { startSshd } from "../support/sshd.js";
import { withSystemctl } from "../support/systemctl.js";
import { until } from "../support/wait.js";

const needsWholeNode = skipIf(process.config.variables.node_shared && "needs a Node that is one file");

t.test("adding a machine", { ...needsRoot("ssh", "sshd", "unshare"), ...needsWholeNode }, async (t) => {
  const laptop = await new Machine(t, "laptop").up();
  // Its sshd runs where each Node on the PATH is an empty file, so it really has none.
  const hideNode = 'for n in $(type -ap node); do mount --bind /dev/null "$n"; done; exec "$@"';
  const vps = withSystemctl(new Machine(t, "vps", { prefix: ["unshare", "--mount", "bash", "-c", hideNode, "bash"] }));
  vps.write(
    ".bashrc",
    `echo Welcome; PATH='${vps.path("../bin")}':/usr/bin:/bin; export MESH_API_PORT=0 MESH_PORT=0 MESH_MDNS=off\n`,
  );
  vps.write(
    "../bin/loginctl",
    '#!/bin/sh\n[ "$2" = enable-linger ] && touch ~/linger; [ -e ~/linger ] && echo Linger=yes\n',
  );
  const words = await startSshd(t, vps, laptop);
  const host = words.pop();
  const ssh = ["ssh", ...words].map(shellQuote).join(" ");
  const add = (...args) => laptop.mesh("add", "--ssh", ssh, "--name", "vps", "--role", "worker", ...args, host);

  await t.test("a failure says what is missing, and leaves nothing", async (t) => {
    t.match(await add("--ssh", "ssh -F none -p 1"), { code: 1, stderr: /refused[^]*ssh could not reach 127.0.0.1/ });
    const uname = vps.write("../bin/uname", "#!/bin/sh\necho Linux riscv64\n", { mode: 0o755 });
    t.match(await add(), {
      code: 1,
      stderr: /has no Node 20.3 or later, and as it is linux\/riscv64[^]*Install Node and npm/,
    });
    rmSync(uname);
    const cutShort = `cut() { dd bs=4k count=50 status=none | ${ssh} "$@"; }; cut`;
    t.match(await add("--ssh", cutShort), { code: 1, stderr: /The install on 127.0.0.1 ended/ });
    const killed = laptop.start(["add", "--ssh", "kill -HUP $PPID; cat >/dev/null; :", host], { input: "" });
    await killed.done;
    t.strictSame(readdirSync(vps.home), [".bashrc"]);
    t.strictSame(
      new Set((await laptop.call("GET", "/v1/codes")).codes.map(({ status }) => status)),
      new Set(["cancelled"]),
    );
  });

  // A run that was given up, whose half there hears of that only when the next has succeeded.
  const stall = `stall() { { dd bs=4k count=50 status=none; until [ -e ~/lost ]; do sleep 0.2; done; } | ${ssh} "$@"; }; stall`;
  const stalled = laptop.start(["add", "--ssh", stall, host], { input: "" });
  await until("the stalled run", () => existsSync(vps.path(".mesh/app")));

  await t.test("with no Node and no registry there, it ends as a service in the fleet", async (t) => {
    const added = await add();
    t.match(added, { code: 0, stdout: /^Added: the worker vps. Over mesh, it says that it runs Linux/ }, added.stderr);
    t.equal(vps.daemon.pid, Number(vps.read("pid")));
    t.ok(existsSync(vps.path("linger")));
    t.equal((await vps.call("GET", "/v1/relay")).setting, "off");
    t.match(
      (await laptop.exec("vps", "readlink /proc/$PPID/exe; ~/.local/bin/mesh ls")).stdout,
      /app\/node-v[^]*laptop/,
    );
  });

  await t.test("an earlier run that fails late removes only its own files", async (t) => {
    laptop.write("lost", "");
    t.equal((await stalled.done).code, 1);
    t.ok(existsSync(vps.path(".mesh/trust.json")));
  });

  await t.test("a second run changes nothing", async (t) => {
    const state = async () => [vps.daemon.pid, readdirSync(vps.path(".mesh/app")), await laptop.names()];
    const before = await state();
    t.match(await add(), { code: 0, stdout: /^Already in the fleet/ });
    t.strictSame(await state(), before);
  });

  await t.test("a machine that was removed while it was down is added afresh", async (t) => {
    await vps.call("POST", "/v1/daemon/stop");
    await laptop.sees("vps", { status: "offline" });
    await laptop.call("DELETE", "/v1/machines/vps");
    t.match(await add("--no-service"), { code: 0, stdout: /^Added: the worker vps/ });
  });
});
