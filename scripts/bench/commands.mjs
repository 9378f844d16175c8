// What one small command costs.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { CLI } from "../../test/support/machine.js";
import { until } from "../../test/support/wait.js";
import { startPair } from "./hosts.mjs";
import { median, print, printTimes, race, timeLine } from "./measure.mjs";

const DELAY_EACH_WAY_MS = 50;
/** Far less than an agent leaves between two calls. */
const PAUSE_MS = 20;

export async function commands(t) {
  const { a } = await startPair(t);
  const lines = [`'${CLI}' exec b true`, "ssh -F ssh b true"];
  await race("`exec B true`, whole process, against a cold ssh", a, lines, { runs: 21 });
  const measure = await warmCommands(a);
  for (const [how, pauseMs] of [
    [`${PAUSE_MS} ms apart`, PAUSE_MS],
    ["back to back", 0],
  ]) {
    const { rest, mcp, ssh } = await measure(10, 20, pauseMs);
    printTimes(`Commands through REST, ${how}, against a shared ssh connection`, rest, ssh);
    printTimes("The same through MCP", mcp, ssh);
  }
}

export async function distant(t) {
  const { lab, a, b } = await startPair(t, "home");
  await lab.delay(b.on, DELAY_EACH_WAY_MS);
  // The lab's delay runs over what it is asked for, so the true round trip is taken from the daemon's pings.
  const trips = new Set();
  await until(
    "pings over the slow line",
    async () => {
      const { rttMs } = await a.sees("b", { path: "direct" });
      return rttMs >= 2 * DELAY_EACH_WAY_MS && trips.add(rttMs).size >= 3;
    },
    60_000,
  );
  const trip = Math.min(...trips);
  const { rest, mcp, ssh } = await (await warmCommands(a))(3, 7, PAUSE_MS);
  const inTrips = (ms) => `${(ms / trip).toFixed(2)} round trips (ssh: ${(ssh / trip).toFixed(2)})`;
  print(`REST at a round trip of ${trip.toFixed(0)} ms`, "ms", rest, ssh, inTrips(rest));
  print("The same through MCP", "ms", mcp, ssh, inTrips(mcp));
}

/** Returns a function that gives the median time of `true` each way. */
async function warmCommands(a) {
  a.spawn(["ssh", "-F", "ssh", "-NMS", "shared", "b"]);
  await until("the shared connection", () => existsSync(a.path("shared")));
  const caller = a.spawn([process.execPath, fileURLToPath(new URL("caller.mjs", import.meta.url))]);
  const failed = caller.done.then(({ stderr }) => stderr);
  return async (rounds, runs, pauseMs) => {
    const times = { rest: [], mcp: [], ssh: [] };
    for (let round = 0; round < rounds; round++) {
      for (const way of ["rest", "mcp"]) {
        caller.stdin.write(`${way} ${runs} ${pauseMs}\n`);
        const answer = await Promise.race([once(caller.stdout, "data"), failed]);
        if (typeof answer === "string") throw new Error(answer);
        times[way].push(...JSON.parse(answer[0]));
      }
      times.ssh.push(...(await timeLine(a, "ssh -F ssh -S shared b true", runs, pauseMs)));
    }

    return Object.fromEntries(Object.entries(times).map(([way, all]) => [way, median(all)]));
  };
}
