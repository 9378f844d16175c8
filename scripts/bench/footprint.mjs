// What a daemon costs to start, to keep, and under a very large tree.

import { setTimeout as sleep } from "node:timers/promises";
import { CLI, must, startFleet } from "../../test/support/machine.js";
import { memoryOf } from "../../test/support/wait.js";
import { median, print, processorMs, timeLine } from "./measure.mjs";

const SETTLE_MS = 10_000;
const WATCH_MS = 20_000;

export async function idle(t) {
  const names = Array.from({ length: 11 }, (_, index) => `m${index}`);
  const { m5: machine } = await startFleet(t, names, { env: { MESH_MDNS: "on" } });
  const { pid } = machine.daemon;
  await sleep(SETTLE_MS);
  // Either spell may have the collections with which V8 shrinks the heap after a start.
  for (const spell of ["Idle daemon with 10 peers: processor", "The same in the 20 s after"]) {
    const before = processorMs(pid);
    await sleep(WATCH_MS);
    print(spell, "% of a core", (100 * (processorMs(pid) - before)) / WATCH_MS);
  }
  print("Its resident memory", "MB", memoryOf(pid));
  print("Of that, not shared with other processes", "MB", memoryOf(pid, "RssAnon"));

  const times = [];
  while (times.length < 9) {
    await machine.ok("down");
    times.push(...(await timeLine(machine, `'${CLI}' up`)));
  }
  print("`mesh up` until ready", "ms", median(times));
}

export async function tree(t) {
  const { a, b } = await startFleet(t, ["a", "b"]);
  for (const count of [20_000, 200_000]) {
    await must(a, `mkdir ${count} && head -c ${count * 100} /dev/urandom | split -b 100 -a 5 - ${count}/`);
    await must(a, `mesh cp -r ${count} b:`);
    const peak = Math.max(...[a, b].map(({ daemon }) => memoryOf(daemon.pid, "VmHWM")));
    print(`Peak memory of either daemon, after ${count.toLocaleString("en")} files`, "MB", peak);
  }
}
