// Many commands at once, a third of them cancelled: every answer is right, and nothing is left over.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { startFleet } from "../support/machine.js";
import { bytesFor, dice } from "../support/seed.js";
import { descriptorsOf, memoryOf, processesIn, until } from "../support/wait.js";

const PROBE = fileURLToPath(new URL("heap-probe.cjs", import.meta.url));
/** Code that is compiled on the way. Over 20,000 commands it hides no more than 200 bytes of each. */
const HEAP_SLACK_MB = 4;
/** The allocators keep what the busiest moment needed, so this catches only a leak outside the heap that is large. */
const RESIDENT_SLACK_MB = 100;
const ANSWER_MS = 120_000;

export async function commands(t, count, atOnce) {
  const env = { NODE_OPTIONS: `--expose-gc --require ${JSON.stringify(PROBE)}` };
  const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { env });
  mkdirSync(atlas.path("work"));
  const exec = (body, signal) => laptop.api("POST", "/v1/machines/atlas/exec", { cwd: "work", ...body }, { signal });
  let latencyMs = 10;

  async function answered(name, roll) {
    // A few are large enough to be offered a lane.
    const stdin = bytesFor(name, roll.below(50) === 0 ? 100_000 : 1 + roll.below(500)).toString("hex");
    const exitCode = roll.below(100);
    const command = `cat; echo ${name} >&2; exit ${exitCode}`;
    const { body } = await exec({ command, stdin }, AbortSignal.timeout(ANSWER_MS));
    const { status, stdout, stderr, error, reason } = body;
    assert.deepEqual(
      { status, exitCode: body.exitCode, isEchoed: stdout === stdin, stderr, problem: error ?? reason },
      { status: "exited", exitCode, isEchoed: true, stderr: `${name}\n`, problem: undefined },
    );
    latencyMs = body.durationMs;
  }

  /** Half are cancelled once they are seen to run, and half at any moment of their start. */
  async function cancelled(name, roll) {
    const controller = new AbortController();
    const isSeen = roll.below(2) === 0;
    const work = roll.pick(["exec sleep 600", "sleep 600 & wait", "trap '' TERM; sleep 600"]);
    const ended = exec({ command: isSeen ? `echo $$ >${name}; ${work}` : work }, controller.signal).then(
      ({ bytes }) => String(bytes),
      ({ code }) => code,
    );
    if (isSeen) await until(`${name} to start`, () => atlas.read(`work/${name}`), ANSWER_MS);
    else await sleep(roll.fraction() * latencyMs);
    controller.abort();
    assert.equal(await ended, "ABORT_ERR");
    rmSync(atlas.path("work", name), { force: true });
  }

  async function run(label, total) {
    const wrong = [];
    let next = 0;
    const worker = async () => {
      for (let index; (index = next++) < total && wrong.length < 10;) {
        const name = `${label}-${index}`;
        const one = index % 3 === 2 ? cancelled : answered;
        await one(name, dice(name)).catch((error) => wrong.push(`${name}: ${error.message}`));
        if (index % 2000 === 1999) t.comment(`${index + 1} commands`);
      }
    };
    await Promise.all(Array.from({ length: atOnce }, worker));
    t.strictSame(wrong, [], `${total} commands, ${atOnce} at once: every answer is right`);
  }

  const machines = [laptop, atlas];
  const holdings = async () => ({
    commands: processesIn(atlas.path("work")).length,
    ...Object.fromEntries(await Promise.all(machines.map(async (one) => [one.name, await holdingsOf(one)]))),
  });

  // The first commands start what is made on demand.
  for (const name of ["first", "second"]) await answered(name, dice(name));
  await until("each to have measured the other", () =>
    machines.every((one) => /"measured"/.test(one.read(".mesh/peers.json"))),
  );

  const before = await until("the first streams to close", async () => {
    const now = await holdings();
    return now.laptop.streams + now.atlas.streams === 0 && now;
  });
  const settle = async () => {
    const isBack = (now) =>
      now.commands === 0 &&
      machines.every(({ name }) => Object.entries(before[name]).every(([what, was]) => now[name][what] <= was));
    let now;
    await until("everything to be let go", async () => isBack((now = await holdings()))).catch(() => {});
    t.ok(isBack(now), `descriptors, streams and processes are back: ${JSON.stringify({ before, now })}`);
    return Promise.all(machines.map(memoryInUse));
  };

  await run("warm-up", Math.max(atOnce, Math.ceil(count / 10)));
  const warm = await settle();
  await run("command", count);
  for (const [index, { heap, resident }] of (await settle()).entries()) {
    const [machine, was] = [machines[index], warm[index]];
    const change = (from, to) => `${from.toFixed(1)} MB, then ${to.toFixed(1)} MB`;
    t.ok(heap < was.heap + HEAP_SLACK_MB, `${machine.name}'s heap: ${change(was.heap, heap)}`);
    t.ok(resident < was.resident + RESIDENT_SLACK_MB, `${machine.name} resident: ${change(was.resident, resident)}`);
    t.notMatch(machine.read(".mesh/logs/daemon.log"), /unexpected failure|request failed|disconnected/);
  }
}

async function holdingsOf(machine) {
  const { pid, openStreams } = await machine.call("GET", "/v1/daemon");
  return { streams: openStreams, children: childrenOf(pid), descriptors: descriptorsOf(pid) };
}

/** Zombies count. */
function childrenOf(parent) {
  return readdirSync("/proc").filter((pid) => {
    try {
      return /^\d+$/.test(pid) && new RegExp(`\\) \\S ${parent} `).test(readFileSync(`/proc/${pid}/stat`, "latin1"));
    } catch {
      return false;
    }
  }).length;
}

async function memoryInUse(machine) {
  const { pid } = machine.daemon;
  rmSync(machine.path("heap"), { force: true });
  process.kill(pid, "SIGUSR2");
  return {
    heap: (await until("the heap's size", () => Number(machine.read("heap")))) / 2 ** 20,
    resident: memoryOf(pid),
  };
}
