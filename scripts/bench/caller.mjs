// Runs on a lab host. For each line `WAY RUNS PAUSE_MS` that it reads, it runs `true` on b and prints the times.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { DaemonClient } from "../../dist/daemon/client/client.js";
import { CLI } from "../../test/support/machine.js";
import { GENERATIONS } from "../../test/support/mcp.js";
import { timed } from "../../test/support/wait.js";

const daemon = new DaemonClient();
const [bridge, transport] = GENERATIONS.v2({
  command: process.execPath,
  args: [CLI, "mcp", "serve"],
  env: process.env,
});
await bridge.connect(transport);

const calls = {
  rest: () => daemon.call("POST /v1/machines/:machine/exec", { machine: "b", command: "true" }),
  mcp: async () =>
    (await bridge.callTool({ name: "run_command", arguments: { machine_id: "b", command: "true" } })).structuredContent,
};

for await (const line of createInterface({ input: process.stdin })) {
  const [way, runs, pauseMs] = line.split(" ");
  const times = [];
  while (times.length < Number(runs)) {
    if (pauseMs > 0) await sleep(Number(pauseMs));
    const [ms, result] = await timed(calls[way]);
    if (result?.exitCode !== 0) throw new Error(`${way}: ${JSON.stringify(result)}`);
    times.push(ms);
  }
  console.log(JSON.stringify(times));
}
await bridge.close();
