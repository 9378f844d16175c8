// How fast a change reaches a whole fleet, and what the fleet costs each machine while idle. It needs 6 GB of memory.
import { readFileSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Machine } from "../../test/support/machine.js";
import { memoryOf, until } from "../../test/support/wait.js";
import { print, processorMs } from "./measure.mjs";

const SIZES = [10, 100];
const SETTLE_MS = 15_000;
const WATCH_MS = 15_000;
const PATIENCE_MS = 120_000;

export async function fleet(t) {
  let count = 0;
  const start = () => new Machine(t, `m${++count}`).up();
  const founder = await start();
  const members = [founder];
  const admit = async (newcomer) => {
    const { code } = await founder.call("POST", "/v1/invites");
    await newcomer.call("POST", "/v1/join", { code });
  };
  const sum = (measure) => members.reduce((total, { daemon }) => total + measure(daemon.pid), 0);

  for (const size of SIZES) {
    while (members.length < size) {
      const newcomer = await start();
      await admit(newcomer);
      members.push(newcomer);
      await linked(newcomer, members.length);
      if (process.env.TRACE) console.error(members.length, performance.now() | 0);
    }
    const visitor = await start();
    await sleep(SETTLE_MS);
    const before = { bytes: loopbackBytes(), ms: sum(processorMs) };
    await sleep(WATCH_MS);
    const row = (what, unit, figure) => print(`Fleet of ${size}: ${what}`, unit, figure);
    row("idle traffic that a machine sends", "kB/s", (loopbackBytes() - before.bytes) / WATCH_MS / size);
    row("its idle processor time", "% of a core", (100 * (sum(processorMs) - before.ms)) / WATCH_MS / size);
    row("its resident memory", "MB", sum(memoryOf) / size);

    row("a join reaches all", "ms", await timeToReach(members, size + 1, () => admit(visitor)));
    await linked(visitor, size + 1);
    await sleep(SETTLE_MS / 3);
    const remove = () => founder.call("DELETE", `/v1/machines/${visitor.id}`);
    row("a removal reaches all", "ms", await timeToReach(members, size, remove));
    await visitor.ok("down");
  }
}

function linked(machine, size) {
  const online = async () => (await machine.machines()).filter(({ status }) => status === "online").length;
  return until(`${machine.name}'s links`, async () => (await online()) === size, PATIENCE_MS);
}

/** Until the last machine has stored the change, by the time of its file. */
async function timeToReach(members, size, change) {
  const startedAt = Date.now();
  await change();
  for (const member of members)
    await until("the change", async () => (await member.call("GET", "/v1/daemon")).fleetSize === size, PATIENCE_MS);
  return Math.max(...members.map((member) => statSync(member.path(".mesh/trust.json")).mtimeMs)) - startedAt;
}

function loopbackBytes() {
  return Number(/lo:\s*(\d+)/.exec(readFileSync("/proc/net/dev", "latin1"))[1]);
}
