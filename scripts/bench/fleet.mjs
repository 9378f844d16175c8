// How fast a change reaches a whole fleet, and what the fleet costs a worker while idle.
import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { DaemonClient } from "../../dist/daemon/client/client.js";
import { Machine } from "../../test/support/machine.js";
import { memoryOf, until } from "../../test/support/wait.js";
import { median, print, processorMs } from "./measure.mjs";

const MEMBERS = 5;
/** A smaller second size only shows that the rows run. */
const SIZES = [10, Number(process.env.MESH_BENCH_MACHINES ?? 100)];
/** A hundred would not fit a small machine. In one, each daemon would be slowed by all the others' waits on the engine. */
const PROCESSES = 10;
/** A new link carries the engine's probes for a while, which are not idle traffic. */
const SETTLE_MS = 30_000;
/** The traffic comes in bursts, and a shorter watch varies by a factor of two. */
const WATCH_MS = 60_000;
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
  const machines = [founder];
  async function admit(newcomer) {
    const { code } = await founder.call("POST /v1/invites", { role: machines.length < MEMBERS ? "member" : "worker" });
    await newcomer.call("POST /v1/join", { code });
  }

  async function isHostFull() {
    const before = sum(processorMs);
    await sleep(SETTLE_MS / 3);
    return (sum(processorMs) - before) / (SETTLE_MS / 3) > MOST_LOAD * availableParallelism();
  }

  let smallFleetRate;
  for (const wanted of SIZES) {
    const visitor = await start();
    const newcomers = [];
    while (machines.length + newcomers.length < wanted) newcomers.push(await start());
    await sleep(SETTLE_MS);
    const unlinked = sum(memoryOf);
    for (const newcomer of newcomers) {
      await admit(newcomer);
      await linked(founder, machines.push(newcomer));
      if (machines.length % 10 === 0 && machines.length < wanted && (await isHostFull())) break;
    }
    const size = machines.length;
    if (size < wanted) console.log(`| This host's cores hold only ${size} of the ${wanted} daemons | | | |`);
    await sleep(SETTLE_MS);
    const workers = machines.slice(MEMBERS);
    const [byWorkers, byMembers] = [workers, machines.slice(0, MEMBERS)].map(countSent);
    const before = sum(processorMs);
    await sleep(WATCH_MS);
    const row = (what, ...figures) => print(`Fleet of ${size}: ${what}`, ...figures);
    const rate = byWorkers() / WATCH_MS / workers.length;
    const ratio = smallFleetRate && `${(rate / smallFleetRate).toFixed(2)}× that in the fleet of ${SIZES[0]}`;
    smallFleetRate ??= rate;
    row("a worker's idle traffic, sent", "kB/s", rate, undefined, ratio);
    row("a member's", "kB/s", byMembers() / WATCH_MS / MEMBERS);
    row("a machine's idle processor time", "% of a core", (100 * (sum(processorMs) - before)) / WATCH_MS / size);
    row("a worker keeps", "links", median(await Promise.all(workers.slice(0, 10).map(linkCount))));
    row("the memory that joining it adds", "MB", (sum(memoryOf) - unlinked) / size);

    row("a join reaches all", "ms", await timeToReach(machines, size + 1, () => admit(visitor)));
    await linked(founder, size + 1);
    await sleep(SETTLE_MS / 3);
    const { id } = await visitor.call("GET /v1/daemon", {});
    const remove = () => founder.call("DELETE /v1/machines/:machine", { machine: id });
    row("a removal reaches all", "ms", await timeToReach(machines, size, remove));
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

async function linkCount(machine) {
  const { machines } = await machine.call("GET /v1/machines", {});
  return machines.filter(({ isLocal, path }) => !isLocal && path).length;
}

/** Until the last machine has stored the change, by the time of its file. */
async function timeToReach(machines, size, change) {
  const startedAt = Date.now();
  await change();
  for (const machine of machines)
    await until("the change", async () => (await machine.call("GET /v1/daemon", {})).fleetSize === size, PATIENCE_MS);
  return Math.max(...machines.map(({ home }) => statSync(`${home}/trust.json`).mtimeMs)) - startedAt;
}

/** Returns the function that says how many bytes these daemons have sent since, and stops counting. */
function countSent(daemons, index) {
  const nft = (line) => execFileSync("/usr/sbin/nft", [line], { encoding: "utf8" });
  const ports = daemons.map(({ home }) => JSON.parse(readFileSync(`${home}/peers.json`, "utf8")).port);
  const table = `table inet sent${index}`;
  nft(`add ${table} { chain out { type filter hook output priority 0; udp sport { ${ports} } counter; }; }`);
  return () => {
    const [, bytes] = /bytes (\d+)/.exec(nft(`list ${table}`));
    nft(`delete ${table}`);
    return Number(bytes);
  };
}
