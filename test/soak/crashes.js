// `kill -9` of one daemon or the other, at a random moment of each kind of change.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Machine, startFleet } from "../support/machine.js";
import { dice } from "../support/seed.js";
import { timed, until } from "../support/wait.js";
import { CHANGES } from "./changes.js";

/** Some kills come just after the answer, when only the disk holds what was acknowledged. */
const OVERSHOOT = 1.25;

export async function crashes(t, kills) {
  const [{ laptop, atlas }, pat] = await Promise.all([startFleet(t, ["laptop", "atlas"]), new Machine(t, "pat").up()]);
  const world = { laptop, atlas, pat, removed: [] };
  const kinds = Object.keys(CHANGES);
  const [lengthMs, cutShort] = [{}, Object.fromEntries(kinds.map((kind) => [kind, 0]))];

  // Once unharmed, to learn how long each takes on this machine.
  for (const kind of kinds) {
    const change = await CHANGES[kind](world, `${kind}-first`, dice(kind));
    const [ms, outcome] = await timed(change.run);
    assert.ok(await change.check(outcome), `the ${kind} failed with no crash: ${JSON.stringify(outcome)}`);
    lengthMs[kind] = ms;
  }

  for (let round = 0; round < kills && t.passing(); round++) {
    const kind = kinds[round % kinds.length];
    const roll = dice(`round ${round}`);
    const change = await CHANGES[kind](world, `${kind}-${round}`, roll);
    // Squared, as most of a change is stored early and the rest is waiting.
    const [victim, afterMs] = [roll.pick(change.parties), roll.fraction() ** 2 * OVERSHOOT * lengthMs[kind]];
    const crash = async () => {
      await sleep(afterMs);
      await victim.kill();
      const { id, warnings } = await victim.json("up");
      assert.deepEqual({ id, warnings }, { id: victim.id, warnings: [] }, "the state opens");
    };
    const survive = async () => {
      const [outcome] = await Promise.all([change.run(), crash()]);
      await until("the link to return", async () => (await laptop.exec("atlas", "true")).status === "exited");
      if (!(await change.check(outcome))) cutShort[kind]++;
      for (const machine of [laptop, atlas]) {
        const back = (await machine.machines()).filter(({ id }) => world.removed.includes(id));
        assert.deepEqual(back, [], "no removed machine returns");
      }
    };
    await t.resolves(survive(), `${round}: ${victim.name} killed ${afterMs.toFixed(1)} ms into a ${kind}`);
  }

  t.comment(`cut short before their answer: ${JSON.stringify(cutShort)}`);
  for (const machine of [laptop, atlas, pat])
    t.notMatch(machine.read(".mesh/logs/daemon.log"), /unexpected failure|request failed/, `${machine.name}'s log`);
}
