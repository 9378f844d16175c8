// The time that a terminal or a job takes to start, and from a keystroke to its echo.
import { once } from "node:events";
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { CLI, must } from "../../test/support/machine.js";
import { timed } from "../../test/support/wait.js";
import { startPair } from "./hosts.mjs";
import { median, percentile, print, race } from "./measure.mjs";

const MESH = [process.execPath, CLI, "exec", "-t", "b"];
const SSH = ["ssh", "-F", "ssh", "-tt", "b"];

export async function starts(t) {
  const { a } = await startPair(t);
  for (const command of ["exec -t", "job start"]) {
    const lines = [`'${CLI}' ${command} b true 2>/dev/null`, "ssh -F ssh -tt b true"];
    await race(`\`${command} B true\`, whole process, against a cold \`ssh -tt\``, a, lines, { runs: 21 });
  }
}

export async function echo(t) {
  const { a, b } = await startPair(t);
  const times = [[], []];
  for (let round = 0; round < 3; round++) {
    for (const [side, words] of [MESH, SSH].entries()) times[side].push(...(await echoes(a, words, 300)));
  }
  const [ours, theirs] = times.map(median);
  print("Keystroke echo, median", "ms", ours, theirs, `+${(ours - theirs).toFixed(2)} ms`);

  await must(a, "head -c 1G /dev/urandom >big");
  for (const lane of ["on", "off"]) {
    a.env.MESH_LANE = lane;
    await a.ok("down");
    await a.up();
    const busy = [];
    // One copy on a lane is over after 200 keys, which is too few for this percentile.
    while (busy.length < 1000) {
      rmSync(b.path("big"), { force: true });
      busy.push(...(await echoes(a, MESH, 1000 - busy.length, () => a.start(["cp", "big", "b:"]))));
    }
    print(`Echo during a transfer, 99th percentile, lane ${lane}`, "ms", percentile(busy, 0.99));
  }
}

async function echoes(a, words, count, meanwhile) {
  const child = a.spawn([...words, "stty -icanon; echo ready; exec cat >/dev/null"]);
  await child.waitFor(/ready/);
  const work = meanwhile?.();
  const times = [];
  while (times.length < count && (work?.exitCode ?? null) === null) {
    await sleep(5);
    times.push((await timed(() => (child.stdin.write("x"), once(child.stdout, "data"))))[0]);
  }
  work?.kill();
  child.stdin.write("\x03");
  await child.done;
  return times;
}
