// mesh sync and sparse files, against rsync over ssh.
import { readFileSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { must } from "../../test/support/machine.js";
import { timed, until } from "../../test/support/wait.js";
import { startPair } from "./hosts.mjs";
import { median, print, printTimes, race, timeLine } from "./measure.mjs";

const MIB = 1024 * 1024;
/** A smaller size only shows that the rows run. */
const FILE_MIB = Number(process.env.MESH_BENCH_MIB ?? 1024);
const RSYNC = "rsync -a -e 'ssh -F ssh'";

export async function sync(t) {
  const { a, b } = await startPair(t);
  await must(a, "for n in $(seq 200); do mkdir -p tree/$n; head -c 51200 /dev/urandom | split -b 512 - tree/$n/; done");
  const lines = ["mesh sync tree b:ours", `${RSYNC} tree/ b:${b.path("theirs")}`];
  await must(a, lines.join(" && "));
  await race("An unchanged tree of 20,000 files, against `rsync -a`", a, lines, { runs: 7 });
  await save(a, b, lines[1]);
}

async function save(a, b, rsync) {
  const watch = a.start(["sync", "--watch", "tree", "b:ours"]);
  await until("the first pass", () => /Watching/.test(watch.errors()));
  const times = [[], []];
  for (let run = 0; run < 11; run++) {
    await sleep(500);
    const text = `save ${run}`;
    const [ms] = await timed(async () => {
      a.write("tree/100/aa", text);
      while (b.read("ours/100/aa") !== text) await sleep(2);
    });
    times[0].push(ms);
    times[1].push(...(await timeLine(a, rsync)));
  }
  watch.kill();
  printTimes("A save in that tree arrives under `--watch`, against a run of `rsync -a`", ...times.map(median));
}

export async function delta(t) {
  const { a, b } = await startPair(t);
  await must(a, `head -c ${FILE_MIB * MIB} /dev/urandom >old; head -c ${MIB} /dev/urandom >added`);
  const at = Math.floor((FILE_MIB * MIB) / 3);
  await must(a, `{ head -c ${at} old; cat added; tail -c +${at + 1} old; } >big`);
  const lines = ["mesh sync big b:big", `${RSYNC} big b:${b.path("big")}`];
  const before = () => must(a, `cp old ${b.path("big")}`);
  await race(`1 MiB inserted into a file of ${FILE_MIB} MiB, against \`rsync -a\``, a, lines, { before });
  const sent = [];
  for (const line of lines) {
    await before();
    const start = trafficOf(a);
    await must(a, `${line} && cmp big ${b.path("big")}`);
    sent.push((trafficOf(a) - start) / MIB);
  }
  print("The traffic for it, both ways", "MiB", ...sent);
}

/** The bytes that have passed a host's network cards. */
function trafficOf({ daemon }) {
  const cards = readFileSync(`/proc/${daemon.pid}/net/dev`, "latin1").matchAll(
    /^ *(?!lo:)\S+:(?: *(\d+))(?: +\d+){7} +(\d+)/gm,
  );
  return [...cards].reduce((sum, [, received, sent]) => sum + Number(received) + Number(sent), 0);
}

export async function sparse(t) {
  const { a, b } = await startPair(t);
  const before = () => rmSync(b.path("disk"), { force: true });
  const make = (mib) => {
    const fill = `dd if=/dev/urandom of=disk bs=1M count=1 seek=$((n * ${mib} / 16)) conv=notrunc status=none`;
    return must(a, `rm -f disk; truncate -s ${mib}M disk; for n in $(seq 0 15); do ${fill}; done`);
  };
  await make(100 * 1024);
  print(
    "A file of 100 GiB with 16 MiB of data",
    "ms",
    median(await timeLine(a, `rm -f ${b.path("disk")}; mesh cp disk b:`, 3)),
  );
  // rsync reads every hole, and would take many minutes at the full size.
  await make(FILE_MIB);
  const lines = ["mesh cp disk b:", `${RSYNC} -S disk b:${b.home}`];
  await race(`The same in a file of ${FILE_MIB} MiB, against \`rsync -S\``, a, lines, { runs: 3, before });
}
