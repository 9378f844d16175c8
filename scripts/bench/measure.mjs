import { readdirSync, readFileSync } from "node:fs";
import { must } from "../../test/support/machine.js";

export const percentile = (values, share) => values.toSorted((x, y) => x - y)[Math.floor(values.length * share)];
export const median = (values) => percentile(values, 0.5);

export function print(name, unit, ours, theirs, ratio = "") {
  const figure = (value) => (value === undefined ? "" : `${value.toFixed(value < 20 ? 2 : 0)} ${unit}`);
  console.log(`| ${name} | ${figure(ours)} | ${figure(theirs)} | ${ratio} |`);
}

export const printTimes = (name, ours, theirs) =>
  print(name, "ms", ours, theirs, `${(ours / theirs).toFixed(2)}× the time`);

/** The milliseconds that each run of a shell line takes. The shell's own start is not counted. */
export async function timeLine(machine, line, runs = 1, pauseMs = 0) {
  const once = `${pauseMs ? `sleep ${pauseMs / 1000}; ` : ""}from=$EPOCHREALTIME; { ${line}; } >/dev/null || exit; echo $from $EPOCHREALTIME`;
  const output = await must(machine, `for _ in $(seq ${runs}); do ${once}; done`);
  return [...output.matchAll(/(\S+) (\S+)/g)].map(([, from, to]) => (to - from) * 1000);
}

/** Runs two shell lines in turn, mesh's first, and prints their medians: as rates when `bytes` is given. */
export async function race(name, machine, lines, { runs = 5, bytes, before } = {}) {
  const times = [[], []];
  for (let run = 0; run < runs; run++) {
    for (const [side, line] of lines.entries()) {
      await before?.();
      times[side].push(...(await timeLine(machine, line)));
    }
  }
  const [ours, theirs] = times.map(median);
  if (!bytes) return printTimes(name, ours, theirs);
  print(name, "MB/s", bytes / ours / 1000, bytes / theirs / 1000, `${(theirs / ours).toFixed(2)}× the rate`);
}

export function processorMs(pid) {
  const threads = readdirSync(`/proc/${pid}/task`).map((id) =>
    readFileSync(`/proc/${pid}/task/${id}/schedstat`, "latin1"),
  );
  return threads.reduce((sum, text) => sum + parseInt(text) / 1e6, 0);
}
