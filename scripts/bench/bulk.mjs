// Files, pipes and forwarded ports.
import { rmSync } from "node:fs";
import { must } from "../../test/support/machine.js";
import { memoryOf, until } from "../../test/support/wait.js";
import { startPair } from "./hosts.mjs";
import { median, print, race, timeLine } from "./measure.mjs";

const MIB = 1024 * 1024;
const GIB = 1024 * MIB;

async function copyRace(name, { a, b }, bytes, scpFlags = "") {
  await must(a, `head -c ${bytes} /dev/urandom >big`);
  const before = () => rmSync(b.path("big"), { force: true });
  await race(name, a, ["mesh cp big b:", `scp -qF ssh ${scpFlags} big b:${b.home}`], { bytes, before });
}

export async function file(t) {
  const { a, b } = await startPair(t);
  await copyRace("1 GiB file, LAN", { a, b }, GIB);
  print(
    "Peak memory of either daemon meanwhile",
    "MB",
    Math.max(...[a, b].map(({ daemon }) => memoryOf(daemon.pid, "VmHWM"))),
  );
}

export async function punched(t) {
  await copyRace("1 GiB file, punched", await startPair(t, "home"), GIB);
}

export async function relayed(t) {
  await copyRace(
    "256 MiB through the fleet's relay, against `scp -J`",
    await startPair(t, "symmetric"),
    256 * MIB,
    "-J hub",
  );
}

/** The last column compares a guest with a member, both behind NATs that leave them only the relay. */
export async function guest(t) {
  const { lab, a, b } = await startPair(t, "symmetric");
  const visitor = await lab.machine("visitor", { on: lab.router("symmetric") }).up();
  await visitor.ok("trust", await b.ok("code"));
  await must(a, `head -c ${GIB} /dev/urandom >big && ln big ${visitor.path("big")}`);
  const times = [[], []];
  for (let run = 0; run < 3; run++) {
    for (const [side, machine] of [visitor, a].entries()) {
      rmSync(b.path("big"), { force: true });
      times[side].push(...(await timeLine(machine, "mesh cp big b:")));
    }
  }
  const [ours, theirs] = times.map((ms) => GIB / median(ms) / 1000);
  const name = "1 GiB for a guest through the fleet's relay, at its default cap, against a member";
  print(name, "MB/s", ours, theirs, `${(ours / theirs).toFixed(2)}× the rate`);
}

export async function streams(t) {
  const { a, b } = await startPair(t);
  const zeros = `head -c ${GIB} /dev/zero`;
  const pipes = ["mesh exec", "ssh -F ssh"].map((program) => `${zeros} | ${program} b 'cat >/dev/null'`);
  await race("1 GiB through a pipe", a, pipes, { bytes: GIB });
  const plain = `${zeros} | mesh exec --reconnect 0 b 'cat >/dev/null'`;
  await race("The same, against a stream that cannot resume", a, [pipes[0], plain], { bytes: GIB });

  // It answers once it has everything, so that what is still on its way counts.
  const sink = `net.createServer((socket) => {
    let count = 0;
    socket.on("error", () => {}).on("data", ({ length }) => (count += length) === ${GIB} && socket.end("done\\n"));
  }).listen(9000, "127.0.0.1", () => console.log("up"))`;
  await b.spawn([process.execPath, "-e", sink]).waitFor(/up/);
  await a.ok("forward", "-f", "b", "9001:9000");
  a.spawn(["ssh", "-F", "ssh", "-NL", "9002:127.0.0.1:9000", "b"]);
  await until("ssh's forward", () => a.space.run("ss", "-Hltn", "sport", "9002"));
  const send = (port) =>
    `{ dd if=/dev/zero bs=128K count=${GIB / 128 / 1024} status=none >&3; read -u 3; } 3<>/dev/tcp/127.0.0.1/${port}`;
  await race("1 GiB through a forwarded port, against `ssh -L`", a, [9001, 9002].map(send), { bytes: GIB });
}

export async function small(t) {
  const { a, b } = await startPair(t);
  await must(a, "mkdir small && head -c 10240000 /dev/urandom | split -b 2048 -a 4 - small/");
  const copies = ["mesh cp -r small b:", `rsync -a -e 'ssh -F ssh' small b:${b.home}`];
  const before = () => rmSync(b.path("small"), { recursive: true, force: true });
  await race("5,000 files of 2 KiB, against `rsync -a`", a, copies, { runs: 7, before });
  await race("The same again, unchanged", a, copies, { runs: 7 });
}
