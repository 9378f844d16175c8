import { mkdirSync, writeFileSync } from "node:fs";
import { totalmem, userInfo } from "node:os";
import { join } from "node:path";
import t from "tap";
import { Machine, scratch, startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { needsRoot } from "../support/needs.js";
import { timed, until, untilGone } from "../support/wait.js";

t.test("status, live and last known (nvidia-smi is a stand-in)", async (t) => {
  const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);
  const { tool } = await startBridge(t, laptop);
  const status = () => tool("machine_status", { machine_id: "atlas" });
  const probe = (script) => atlas.write("../bin/nvidia-smi", `#!/bin/sh\n${script}`, { mode: 0o755 });
  const probed = (wanted) =>
    until(`a probe that is ${wanted}`, async () => (await status()).gpuProbe.status === wanted);

  probe("echo No devices were found; exit 6");
  await probed("none");
  await atlas.ok("allow", "laptop", "jobs,screen");
  t.match(await status(), {
    name: "atlas",
    lastKnown: false,
    user: userInfo().username,
    shell: "/bin/bash",
    home: atlas.home,
    memory: { totalBytes: totalmem() },
    disk: { freeBytes: Number },
    capabilities: ["jobs", "screen"],
    screenshot: { available: false, problem: /off/ },
    gpus: { length: 0 },
  });

  probe("echo '0, NVIDIA H100, 81559, 1200, 97'");
  await probed("ok");
  const job = await laptop.ok("job", "start", "--name", "train", "--gpu", "0", "atlas", "sleep 300");
  t.match(await laptop.ok("status", "atlas"), `NVIDIA H100, 1200 of 81559 MiB, 97% busy, reserved by ${job} (train)`);
  await until("the list to show the card", async () => (await laptop.sees("atlas")).gpus[0].model === "NVIDIA H100");

  probe("exec sleep 8");
  const [ms, hung] = await timed(status);
  t.match(hung.gpuProbe, { status: "failed", problem: /not answered/ });
  t.ok(ms < 4000, `${ms} ms`);

  await atlas.ok("down");
  await laptop.ok("down");
  await laptop.up();
  t.match(await status(), { status: "offline", lastKnown: true, home: atlas.home, measuredAt: /^20/ });
  t.match(await laptop.ok("status", "atlas"), /^atlas is offline. These are its last known values/);
});

t.test("elevated commands, through the real sudo", needsRoot("sudo", "setpriv"), async (t) => {
  // atlas runs as nobody, with rules that exist only in its own mount namespace. Its one privilege is to open files.
  const rules = join(scratch(t), "sudoers.d");
  mkdirSync(rules);
  const become =
    "setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +dac_override --ambient-caps +dac_override";
  const prefix = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    `mount --bind ${rules} /etc/sudoers.d && exec ${become} "$@"`,
    "sh",
  ];
  const [laptop, atlas] = await Promise.all([new Machine(t, "laptop").up(), new Machine(t, "atlas", { prefix }).up()]);
  await laptop.admit(atlas);
  const elevated = (...words) => laptop.mesh("exec", "--elevated", "--cwd", "/", ...words);

  t.match(await elevated("atlas", "id -u"), {
    code: 255,
    stderr: /the elevated capability.*\n.*mesh allow laptop .*elevated/,
  });
  await atlas.ok("allow", "laptop", "default,elevated");
  t.match(await elevated("atlas", "id -u"), { code: 255, stderr: /without a password.*\n.*NOPASSWD/ });

  writeFileSync(join(rules, "test"), "Defaults !fqdn, !syslog\nnobody ALL=(ALL) NOPASSWD: ALL\n", { mode: 0o440 });
  t.match(await elevated("--env", "V=v", "atlas", "id -u; echo $V; exit 3"), { code: 3, stdout: /^0\nv\n$/ });
  t.equal(await laptop.ok("exec", "atlas", "id -u"), "65534");
  t.equal(
    (await elevated("--timeout", "2", "atlas", `trap "" TERM; echo $$ >${atlas.path("pid")}; sleep 300`)).code,
    124,
  );
  await untilGone(await atlas.pidFrom("pid"));

  const job = await laptop.ok(
    "job",
    "start",
    "--elevated",
    "--cwd",
    "/",
    "atlas",
    `echo $$ >${atlas.path("job")}; exec sleep 300`,
  );
  await atlas.pidFrom("job");
  t.match(await laptop.json("job", "cancel", "atlas", job), { status: "cancelled", confirmed: true });
  const audited = (await atlas.json("audit")).entries
    .filter(({ detail }) => detail.elevated)
    .map(({ outcome }) => outcome);
  t.strictSame(audited, ["refused", "failed", "started", "exited", "started", "timed_out", "ok"]);
});
