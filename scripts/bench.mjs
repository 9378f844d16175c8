// mesh beside a real OpenSSH, on the same lab hosts, turn and turn about. Needs root and the packages in .ci/run.
// Words after the script pick groups of rows.
import { mkdtempSync, rmSync } from "node:fs";
import { cpus } from "node:os";
import { isolate } from "./isolate.mjs";

const GROUPS = {
  commands: "commands",
  distant: "commands",
  file: "bulk",
  streams: "bulk",
  small: "bulk",
  sync: "sync",
  delta: "sync",
  sparse: "sync",
  punched: "bulk",
  relayed: "bulk",
  guest: "bulk",
  between: "between",
  ssh: "ssh",
  search: "search",
  echo: "terminal",
  predict: "prediction",
  starts: "terminal",
  idle: "footprint",
  tree: "footprint",
  fleet: "fleet",
  simulation: "simulation",
  many: "many",
};

const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(GROUPS);
const unknown = wanted.find((group) => !(group in GROUPS));
if (unknown) {
  console.error(`There is no group "${unknown}". Choose from: ${Object.keys(GROUPS).join(", ")}.`);
  process.exit(2);
}

isolate();
// In memory, so that the disk is not what is measured.
const root = (process.env.TMPDIR = mkdtempSync("/dev/shm/mesh-bench-"));
console.log(`${cpus().length} cores of ${cpus()[0].model}, Node ${process.versions.node}\n`);
console.log("| Work | mesh | OpenSSH | Ratio |\n|---|---|---|---|");
try {
  for (const group of wanted) {
    const cleanUps = [];
    try {
      await (await import(`./bench/${GROUPS[group]}.mjs`))[group]({ teardown: (cleanUp) => cleanUps.unshift(cleanUp) });
    } finally {
      for (const cleanUp of cleanUps) await cleanUp();
    }
  }
} finally {
  rmSync(root, { recursive: true, force: true });
}
