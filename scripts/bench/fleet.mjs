// How fast a change reaches a whole fleet, and what the fleet costs each machine while idle.
import { readFileSync, statSync } from "node:fs";
import { cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { DaemonClient } from "../../dist/daemon/api/client.js";
import { Machine } from "../../test/support/machine.js";
import { memoryOf, until } from "../../test/support/wait.js";
import { print, processorMs } from "./measure.mjs";

const SIZES = [10, 100];
const SETTLE_MS = 15_000;
const WATCH_MS = 15_000;
const PATIENCE_MS = 120_000;

export async function fleet(t) {
  const host = new Machine(t, "host");
  const crowds = cpus().map(() => host.spawn([process.execPath, fileURLToPath(new URL("crowd.mjs", import.meta.url))]));
  const sum = (measure) => crowds.reduce((total, { pid }) => total + measure(pid), 0);
  let count = 0;
  async function start() {
    const [home, crowd] = [host.path(`m${++count}`), crowds[count % crowds.length]];
    crowd.stdin.write(`${home}\n`);
    await until("a daemon", () => crowd.output().includes(`started ${home}.`), PATIENCE_MS);
    return new DaemonClient(home);
  }

  const members = [await start()];
  const [founder] = members;
  const admit = async (newcomer) => {
    const { code } = await founder.call("POST /v1/invites", { body: {} });
    await newcomer.call("POST /v1/join", { body: { code } });
  };
  for (const size of SIZES) {
    const waiting = [];
    while (members.length + waiting.length <= size) waiting.push(await start());
    const visitor = waiting.pop();
    const alone = sum(memoryOf);
    for (const newcomer of waiting) {
      await admit(newcomer);
      members.push(newcomer);
      if (process.env.TRACE) console.error(members.length, performance.now() | 0);
    }
    await until("every link", () => everyLinkIsUp(members), PATIENCE_MS);
    await sleep(SETTLE_MS);

    const before = { bytes: loopbackBytes(), ms: sum(processorMs) };
    await sleep(WATCH_MS);
    const row = (what, unit, figure) => print(`Fleet of ${size}: ${what}`, unit, figure);
    row("idle traffic sent, a machine", "kB/s", (loopbackBytes() - before.bytes) / WATCH_MS / size);
    row("idle processor, a machine", "% of a core", (100 * (sum(processorMs) - before.ms)) / WATCH_MS / size);
    row("memory that the links add, a machine", "MB", (sum(memoryOf) - alone) / size);

    const { id } = await visitor.call("GET /v1/daemon", {});
    row("a join reaches all", "ms", await timeToReach(members, size + 1, () => admit(visitor)));
    await until("every link", () => everyLinkIsUp([...members, visitor]), PATIENCE_MS);
    const remove = () => founder.call("DELETE /v1/machines/:machine", { params: { machine: id } });
    row("a removal reaches all", "ms", await timeToReach(members, size, remove));
  }
}

async function everyLinkIsUp(members) {
  for (const member of members) {
    const { machines } = await member.call("GET /v1/machines", {});
    if (machines.filter(({ status }) => status === "online").length < members.length) return false;
  }
  return true;
}

/** Until the last machine has stored the change, by the time of its file. Asking each meanwhile would slow them. */
async function timeToReach(members, size, change) {
  const startedAt = Date.now();
  await change();
  for (const member of members)
    await until("the change", async () => (await member.call("GET /v1/daemon", {})).fleetSize === size, PATIENCE_MS);
  return Math.max(...members.map(({ home }) => statSync(`${home}/trust.json`).mtimeMs)) - startedAt;
}

function loopbackBytes() {
  return Number(/lo:\s*(\d+)/.exec(readFileSync("/proc/net/dev", "latin1"))[1]);
}
