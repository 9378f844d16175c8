import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { Machine, scratch } from "../support/machine.js";
import { needsRoot } from "../support/needs.js";
import { untilGone } from "../support/wait.js";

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
