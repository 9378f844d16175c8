// mesh beside a real OpenSSH, on the same two lab hosts, turn and turn about. Needs root and the packages in .ci/run.
// Words after the script pick rows by a part of their name.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { cpus } from "node:os";
import { isolate } from "./isolate.mjs";

isolate();
// In memory, so that the disk is not what is measured.
const root = (process.env.TMPDIR = mkdtempSync("/dev/shm/mesh-bench-"));
const { Lab, startHub } = await import("../test/lab/lab.js");
const { CLI } = await import("../test/support/machine.js");
const { memoryOf, timed, until } = await import("../test/support/wait.js");

const cleanUps = [];
const context = { teardown: (cleanUp) => cleanUps.unshift(cleanUp) };
const wanted = process.argv.slice(2);
const median = (values) => values.toSorted((x, y) => x - y)[Math.floor(values.length / 2)];
const percentile99 = (values) => values.toSorted((x, y) => x - y)[Math.floor(values.length * 0.99)];

async function must(machine, line) {
  const { code, stderr } = await machine.sh(line);
  if (code !== 0) throw new Error(`${line}: ${stderr}`);
}

/** Two paired hosts, with sshd on `b` and `ssh b` working from `a`. */
async function pair(place, env) {
  const lab = new Lab(context);
  const lan = place === "lan" ? lab.lan() : undefined;
  const [a, b] = await Promise.all(
    ["a", "b"].map((name) => lab.machine(name, { on: lan ?? lab.router("home"), env }).up()),
  );
  const inviter = lan ? b : await startHub(lab);
  if (!lan) await inviter.admit(b);
  await inviter.admit(a);
  await a.sees("b", { path: lan ? "lan" : "direct" });
  // ssh cannot punch, so it is given a forwarded port.
  if (!lan) b.on.forward(22, b.address);

  mkdirSync("/run/sshd", { recursive: true });
  await must(a, "ssh-keygen -qt ed25519 -N '' -f key && ssh-keygen -qt ed25519 -N '' -f host");
  const options = [
    `AuthorizedKeysFile=${a.path("key.pub")}`,
    "StrictModes=no",
    "PidFile=none",
    "Subsystem=sftp internal-sftp",
    `SetEnv=HOME=${b.home}`,
  ];
  b.spawn([
    "/usr/sbin/sshd",
    "-D",
    "-f",
    "/dev/null",
    "-h",
    a.path("host"),
    ...options.flatMap((option) => ["-o", option]),
  ]);
  const host = `HostName ${lan ? b.address : b.on.publicAddress}\nIdentityFile ${a.path("key")}`;
  a.write("ssh", `${host}\nStrictHostKeyChecking no\nUserKnownHostsFile ${a.path("known")}\nLogLevel ERROR\n`);
  await until("sshd", async () => (await a.sh("ssh -F ssh b true")).code === 0);
  return { a, b };
}

function print(name, ours, theirs, unit, ratio = `${(ours / theirs).toFixed(2)}×`) {
  const figure = (value) => (value === undefined ? "" : `${value.toFixed(value < 20 ? 2 : 0)} ${unit}`);
  console.log(`| ${name} | ${figure(ours)} | ${figure(theirs)} | ${theirs === undefined ? "" : ratio} |`);
}

const isWanted = (name) => wanted.length === 0 || wanted.some((word) => name.includes(word));

async function race(name, a, [ours, theirs], { runs = 3, megabytes, before } = {}) {
  if (!isWanted(name)) return;
  const times = [[], []];
  for (let run = 0; run < runs; run++) {
    for (const [side, line] of [ours, theirs].entries()) {
      await before?.();
      const { code, stderr } = await a.sh(`TIMEFORMAT=%3R; time { ${line}; }`);
      if (code !== 0) throw new Error(`${line}: ${stderr}`);
      times[side].push(Number(stderr.trim().split("\n").at(-1)) * 1000);
    }
  }
  const [mesh, ssh] = times.map(median);
  if (megabytes)
    print(name, (megabytes / mesh) * 1000, (megabytes / ssh) * 1000, "MB/s", `${(ssh / mesh).toFixed(2)}× the rate`);
  else print(name, mesh, ssh, "ms", `${(mesh / ssh).toFixed(2)}× the time`);
}

/** The time from each keystroke to its echo. */
async function echoes(a, words, count, meanwhile) {
  const [program, ...args] = a.command(...words, "stty -icanon; echo ready; exec cat >/dev/null");
  const child = spawn(program, args, { cwd: a.home, stdio: ["pipe", "pipe", "inherit"] });
  await once(child.stdout, "data");
  const work = meanwhile?.();
  const times = [];
  while (times.length < count && (work?.exitCode ?? null) === null) {
    await new Promise((resolve) => setTimeout(resolve, 5));
    times.push((await timed(() => (child.stdin.write("x"), once(child.stdout, "data"))))[0]);
  }
  work?.kill();
  child.stdin.write("\x03");
  await once(child, "close");
  return times;
}

async function bulk(place, { a, b }) {
  if (!isWanted(`1 GiB file, ${place}`) && !isWanted("echo")) return;
  await must(a, "head -c 1G /dev/urandom >big");
  const before = () => rmSync(b.path("big"), { force: true });
  await race(`1 GiB file, ${place}`, a, ["mesh cp big b:", `scp -qF ssh big b:${b.home}`], {
    megabytes: 1073.7,
    before,
  });
  before();
}

try {
  console.log(
    `${cpus().length} cores of ${cpus()[0].model}, Node ${process.versions.node}\n\n| Work | mesh | OpenSSH | Ratio |\n|---|---|---|---|`,
  );
  const { a, b } = await pair("lan");
  const meshTerminal = [process.execPath, CLI, "exec", "-t", "b"];
  await race("`exec B true`, whole process, against a cold ssh", a, [`'${CLI}' exec b true`, "ssh -F ssh b true"], {
    runs: 21,
  });
  await bulk("LAN", { a, b });
  if (isWanted("1 GiB file, LAN"))
    print(
      "Peak memory of either daemon so far",
      Math.max(...[a, b].map(({ daemon }) => memoryOf(daemon.pid, "VmHWM"))),
      undefined,
      "MB",
    );
  const zeros = "head -c 1G /dev/zero |";
  await race(
    "1 GiB through a pipe",
    a,
    [`${zeros} mesh exec b 'cat >/dev/null'`, `${zeros} ssh -F ssh b 'cat >/dev/null'`],
    { megabytes: 1073.7 },
  );

  await must(a, "mkdir small && head -c 10240000 /dev/urandom | split -b 2048 -a 4 - small/");
  const copies = ["mesh cp -r small b:", `rsync -a -e 'ssh -F ssh' small b:${b.home}`];
  await race("5,000 files of 2 KiB, against `rsync -a`", a, copies, {
    runs: 5,
    before: () => rmSync(b.path("small"), { recursive: true, force: true }),
  });
  await race("5,000 files again, unchanged", a, copies, { runs: 5 });

  if (isWanted("echo")) {
    const [mesh, ssh] = [
      median(await echoes(a, meshTerminal, 400)),
      median(await echoes(a, ["ssh", "-F", "ssh", "-tt", "b"], 400)),
    ];
    print("Keystroke echo, median", mesh, ssh, "ms", `+${(mesh - ssh).toFixed(2)} ms`);
    for (const lane of ["on", "off"]) {
      a.env.MESH_LANE = lane;
      await a.ok("down");
      await a.up();
      const times = await echoes(a, meshTerminal, 500, () => a.start(["cp", "big", `b:${lane}`]));
      print(`Echo during a transfer, 99th percentile, lane ${lane}`, percentile99(times), undefined, "ms");
    }
  }
  for (const cleanUp of cleanUps.splice(0)) await cleanUp();
  if (isWanted("1 GiB file, punched")) await bulk("punched", await pair("nat"));
} finally {
  for (const cleanUp of cleanUps) await cleanUp();
  rmSync(root, { recursive: true, force: true });
}
