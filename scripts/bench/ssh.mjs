// OpenSSH's own client over the bridge, against the same client and sshd.
import { rmSync } from "node:fs";
import { must } from "../../test/support/machine.js";
import { memoryOf } from "../../test/support/wait.js";
import { startPair } from "./hosts.mjs";
import { print, race } from "./measure.mjs";

const MIB = 1024 * 1024;
/** A smaller size only shows that the rows run. */
const FILE_MIB = Number(process.env.MESH_BENCH_MIB ?? 1024);
const DELAY_EACH_WAY_MS = 50;
const LOGINS = ["ssh -F bridge b.mesh true", "ssh -F ssh b true"];

export async function ssh(t) {
  const { a, b } = await startPair(t);
  await must(a, "mesh ssh-config print >bridge");
  await race("`ssh B.mesh true`, against a cold ssh, LAN", a, LOGINS, { runs: 21 });

  const bytes = FILE_MIB * MIB;
  await must(a, `head -c ${bytes} /dev/urandom >big`);
  const up = ["scp -qF bridge big b.mesh:", `scp -qF ssh big b:${b.home}`];
  const down = ["scp -qF bridge b.mesh:big .", `scp -qF ssh b:${b.path("big")} .`];
  const emptied = (machine) => ({ bytes, before: () => rmSync(machine.path("big"), { force: true }) });
  await race(`scp of ${FILE_MIB} MiB to B.mesh, LAN`, a, up, emptied(b));
  await race("The same from B.mesh", a, down, emptied(a));
  print("Peak memory of the bridge, over a copy each way", "MB", await bridgeMemory(a));
  for (const machine of [a, b]) rmSync(machine.path("big"));

  const far = await startPair(t, "home");
  await must(far.a, "mesh ssh-config print >bridge");
  await far.lab.delay(far.b.on, DELAY_EACH_WAY_MS);
  await race(`\`ssh B.mesh true\` at a round trip of ${2 * DELAY_EACH_WAY_MS} ms`, far.a, LOGINS, { runs: 7 });
}

/** A shared connection keeps the bridge running after the copies, so that its peak can be read. */
async function bridgeMemory(a) {
  const master = a.spawn(["ssh", "-F", "bridge", "-MS", "shared", "b.mesh", "echo up; cat"]);
  await master.waitFor(/up/);
  const scp = "scp -qF bridge -o ControlPath=shared";
  await must(a, `${scp} big b.mesh: && ${scp} b.mesh:big .`);
  const peak = memoryOf(Number(await must(a, `pgrep -P ${master.pid}`)), "VmHWM");
  master.stdin.end();
  await master.done;
  return peak;
}
