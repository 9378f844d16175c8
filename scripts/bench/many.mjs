// One command on twenty machines, beside the same command on one.
import { allConnected, CLI, Machine } from "../../test/support/machine.js";
import { median, print, timeLine } from "./measure.mjs";

const COUNT = Number(process.env.MESH_BENCH_MACHINES ?? 20);
const RUNS = 11;

export async function many(t) {
  const caller = await new Machine(t, "caller").up();
  const { code } = await caller.call("POST", "/v1/invites", { role: "worker", uses: COUNT, tags: ["many"] });
  for (let index = 0; index < COUNT; index++) {
    const machine = await new Machine(t, `m${index}`).up();
    await machine.call("POST", "/v1/join", { code });
    await allConnected([caller, machine]);
  }
  // The first command on a machine reads its login profile.
  await timeLine(caller, `'${CLI}' exec -n @many true`, 2);

  // All of them share this host's cores, which real machines do not. A command that waits shows what is left without that.
  for (const command of ["true", "sleep 1"]) {
    const times = { "@many": [], m0: [] };
    for (let run = 0; run < RUNS; run++) {
      for (const machines in times)
        times[machines].push(...(await timeLine(caller, `'${CLI}' exec ${machines} ${command} </dev/null`)));
    }
    const [all, one] = Object.values(times).map(median);
    const ratio = `${(all / one).toFixed(2)}× the time on one (${one.toFixed(0)} ms)`;
    print(`\`exec @TAG ${command}\` on ${COUNT} machines`, "ms", all, undefined, ratio);
  }
}
