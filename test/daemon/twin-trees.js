// Two machines, and twin trees on which mesh and the program whose result is the right one take the same steps.
import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import t from "tap";
import { IN_PROCESS } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";
import { needs, needsLinux } from "../support/needs.js";
import { dice } from "../support/seed.js";

export const { a, b } = await startFleet(t, ["a", "b"], IN_PROCESS);
export const needsGnu = { ...needsLinux, ...needs("rsync") };
export const sh = (cwd, line) => execFileSync("bash", ["-ec", line], { cwd, encoding: "utf8" });

export async function transfer(source, destPath, options) {
  const ends = { sourceMachine: "b", sourcePaths: [source], destMachine: "local", destPath };
  const { bytes } = await a.api("POST", "/v1/transfers/run", { ...ends, overwrite: true, ...options });
  return JSON.parse(String(bytes).trim().split("\n").at(-1));
}

/** Names, kinds, link targets and contents. */
function survey(folder, prefix = "") {
  return fs
    .readdirSync(folder, { withFileTypes: true })
    .flatMap((entry) => {
      const path = `${folder}/${entry.name}`;
      const name = prefix + entry.name;
      if (entry.isDirectory()) return [`${name}/`, ...survey(path, `${name}/`)];
      return entry.isSymbolicLink() ? `${name} -> ${fs.readlinkSync(path)}` : `${name}: ${fs.readFileSync(path)}`;
    })
    .sort();
}

let twins = 0;
/** `make` fills each of the two folders. */
export function twin(make) {
  const tops = ["ours", "theirs"].map((name) => a.path(`${name}${twins}`));
  twins++;
  for (const top of tops) {
    fs.mkdirSync(top);
    make(top);
  }
  return tops;
}

const PROGRAMS = {
  cp: {},
  "cp -r": { recursive: true },
  mv: { move: true },
  "rsync -a --checksum": { recursive: true },
};

export async function both([ours, theirs], program, source, dest) {
  const [name, ...flags] = program.split(" ");
  const { status } = spawnSync(name, [...flags, source.replace(/\/\.$/, name === "rsync" ? "/" : "/."), dest], {
    cwd: theirs,
  });
  const result = await transfer(`${ours}/${source}`, `${ours}/${dest}`, PROGRAMS[program]);
  return { found: [result.status === "done", survey(ours)], wanted: [status === 0, survey(theirs)] };
}

/** Every file has one size and one time, so only content tells them apart. */
function grow(folder, { pick, below }, { depth, label }) {
  fs.mkdirSync(folder);
  // A name has one kind, since cp, mv and rsync each treat a clash of kinds in a way of their own.
  for (const name of ["f", "g", "d", "e", "l", "m"].filter(() => below(4) > 0)) {
    const path = `${folder}/${name}`;
    if ("fg".includes(name)) {
      fs.writeFileSync(path, label + below(10));
      fs.utimesSync(path, 1e9, 1e9);
    } else if ("de".includes(name)) {
      if (depth > 0) grow(path, { pick, below }, { depth: depth - 1, label });
    } else {
      fs.symlinkSync(pick(["f", "d", "d/e", "e/f", "e/d", "none", "l"]), path);
    }
  }
}

export async function generatedSteps(t, rounds) {
  let done = 0;
  for (let round = 0; round < rounds; round++) {
    const { pick, below } = dice(`steps ${round}`);
    const tops = twin((top) => {
      for (const label of ["s", "t"]) grow(`${top}/${label}`, dice(`${label} ${round}`), { depth: 2, label });
    });
    // Never more steps up than down, so a path stays on its side.
    const way = () => pick(["", "", "d/", "e/", "l/", "m/", "l/../", "m/../", "d/../", "./"]);
    const steps = [];
    while (steps.length < 4) {
      const program = pick(["cp", "cp -r", "cp -r", "mv"]);
      const name = pick(["f", "g", "d", "e", "l", "m"]);
      // A move to a name of its own, since mesh merges folders where mv refuses.
      const last = program === "mv" && "de".includes(name) ? `new${steps.length}` : pick([name, "", `new-${name}`]);
      const step = [program, `s/${way()}${name}`, `t/${way()}${last}`];
      steps.push(...(below(2) ? [step] : [step, step]));
    }
    steps.unshift(["rsync -a --checksum", "s/.", pick(["t", "t", "mirror"])]);
    if (below(2)) steps.push(steps.shift());
    for (const step of steps.filter((step, at) => at === 0 || !step[0].startsWith("rsync") || step[2] === "mirror")) {
      const { found, wanted } = await both(tops, ...step);
      done += Number(wanted[0]);
      if (JSON.stringify(found) !== JSON.stringify(wanted)) return t.strictSame(found, wanted, `${round}: ${step}`);
    }
  }
  t.ok(done > rounds, `all agree, and ${done} steps succeeded`);
}
