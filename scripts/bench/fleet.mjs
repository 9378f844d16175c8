// How fast a change reaches a whole fleet, and what the fleet costs each machine while idle.
import { readFileSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { DaemonClient } from "../../dist/daemon/client/client.js";
import { Machine } from "../../test/support/machine.js";
import { memoryOf, until } from "../../test/support/wait.js";
import { print, processorMs } from "./measure.mjs";

const SIZES = [10, 100];
/** A hundred would not fit a small machine. In one, each daemon would be slowed by all the others' waits on the engine. */
const PROCESSES = 10;
/** A new link carries the engine's probes for a while, which are not idle traffic. */
const SETTLE_MS = 30_000;
const WATCH_MS = 15_000;
const PATIENCE_MS = 120_000;
/** Of the host's cores. Past it the daemons starve each other, and the figures would be the host's. */
const MOST_LOAD = 0.7;

export async function fleet(t) {
  const host = new Machine(t, "host");
  const script = fileURLToPath(new URL("crowd.mjs", import.meta.url));
  const crowds = Array.from({ length: PROCESSES }, () => host.spawn([process.execPath, script]));
  const sum = (measure) => crowds.reduce((total, { pid }) => total + measure(pid), 0);
  let count = 0;
  async function start() {
    const [home, crowd] = [host.path(`m${++count}`), crowds[count % PROCESSES]];
    crowd.stdin.write(`${home}\n`);
    await until("a daemon", () => crowd.output().includes(`started ${home}.`), PATIENCE_MS);
    return new DaemonClient(home);
  }
  const founder = await start();
  const members = [founder];
  async function admit(newcomer) {
    const { code } = await founder.call("POST /v1/invites", {});
    await newcomer.call("POST /v1/join", { code });
  }

  async function isHostFull() {
    const before = sum(processorMs);
    await sleep(SETTLE_MS / 3);
    return (sum(processorMs) - before) / (SETTLE_MS / 3) > MOST_LOAD * availableParallelism();
  }

  for (const wanted of SIZES) {
    const visitor = await start();
    const newcomers = [];
    while (members.length + newcomers.length < wanted) newcomers.push(await start());
    await sleep(SETTLE_MS);
    const unlinked = sum(memoryOf);
    for (const newcomer of newcomers) {
      await admit(newcomer);
      await linked(newcomer, members.push(newcomer));
      if (members.length % 10 === 0 && members.length < wanted && (await isHostFull())) break;
    }
    const size = members.length;
    if (size < wanted) console.log(`| This host's cores hold only ${size} of the ${wanted} daemons | | | |`);
    await sleep(SETTLE_MS);
    const before = { bytes: loopbackBytes(), ms: sum(processorMs) };
    await sleep(WATCH_MS);
    const row = (what, unit, figure) => print(`Fleet of ${size}: ${what}`, unit, figure);
    row("idle traffic that a machine sends", "kB/s", (loopbackBytes() - before.bytes) / WATCH_MS / size);
    row("its idle processor time", "% of a core", (100 * (sum(processorMs) - before.ms)) / WATCH_MS / size);
    row("the memory that joining it adds", "MB", (sum(memoryOf) - unlinked) / size);

    row("a join reaches all", "ms", await timeToReach(members, size + 1, () => admit(visitor)));
    await linked(visitor, size + 1);
    await sleep(SETTLE_MS / 3);
    const { id } = await visitor.call("GET /v1/daemon", {});
    const remove = () => founder.call("DELETE /v1/machines/:machine", { machine: id });
    row("a removal reaches all", "ms", await timeToReach(members, size, remove));
  }
}

/** Listing a large fleet is work too, so it is not asked for often. */
function linked(machine, size) {
  const isLinked = async () => {
    await sleep(10 * size);
    const { machines } = await machine.call("GET /v1/machines", {});
    return machines.filter(({ status }) => status === "online").length === size;
  };
  return until("every link", isLinked, PATIENCE_MS);
}

/** Until the last machine has stored the change, by the time of its file. */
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
