// A copy between two other machines, asked for over a slow link.
import { rmSync } from "node:fs";
import { allConnected, must } from "../../test/support/machine.js";
import { startPair, startSshd } from "./hosts.mjs";
import { median, print, timeLine } from "./measure.mjs";

const MIB = 1024 * 1024;
/** A smaller size only shows that the rows run. */
const FILE_MIB = Number(process.env.MESH_BENCH_MIB ?? 1024);
/** scp gets a smaller file, since a GiB would take it a quarter of an hour. */
const SCP_MIB = 16;
const RUNS = 5;

export async function between(t) {
  const { lab, a, b } = await startPair(t);
  const c = await lab.machine("c", { on: b.on }).up();
  await b.admit(c);
  await allConnected([a, b, c]);
  a.write("ssh", `Host c\nHostName ${c.address}\n`, { flag: "a" });
  await startSshd(c, a);
  await must(b, `head -c ${FILE_MIB * MIB} /dev/urandom >big && head -c ${SCP_MIB * MIB} /dev/urandom >small`);
  // What passes through the caller has to leave it again, so limiting what it sends is enough.
  a.space.run("tc", ..."qdisc add dev eth0 root tbf rate 10mbit burst 32k latency 50ms".split(" "));

  async function rateOf(machine, line, mib) {
    rmSync(c.path("copy"), { force: true });
    const [ms] = await timeLine(machine, line);
    return (mib * MIB) / ms / 1000;
  }
  const [asked, own] = [[], []];
  for (let run = 0; run < RUNS; run++) {
    asked.push(await rateOf(a, "mesh cp b:big c:copy", FILE_MIB));
    own.push(await rateOf(b, "mesh cp big c:copy", FILE_MIB));
  }
  const scp = await rateOf(a, `scp -3 -qF ssh b:${b.path("small")} c:${c.path("copy")}`, SCP_MIB);
  const row = (name, theirs) =>
    print(name, "MB/s", median(asked), theirs, `${(median(asked) / theirs).toFixed(2)}× the rate`);
  row(`${FILE_MIB} MiB between two other machines, the caller at 10 Mbit/s, against \`scp -3\``, scp);
  row("The same, against mesh run on the source", median(own));
}
