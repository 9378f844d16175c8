import { setImmediate as nextTurn } from "node:timers/promises";
import t from "tap";
import { IN_PROCESS } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";
import { until } from "../support/wait.js";

t.test("a stopped daemon leaves no timers, sockets or processes", async (t) => {
  await nextTurn();
  const before = process.getActiveResourcesInfo();
  const { a, b } = await startFleet(t, ["a", "b"], IN_PROCESS);
  a.write("file", "x");
  const ends = { sourceMachine: "a", sourcePaths: ["file"], destMachine: "b", destPath: "copy" };
  const { transferId } = await a.call("POST", "/v1/transfers", ends);
  t.equal((await a.call("GET", `/v1/transfers/${transferId}?waitSec=40`)).status, "done");
  await a.call("GET", "/v1/machines/b/files/read?path=copy");
  await a.call("POST", "/v1/forwards", { machine: "b", reverse: true, port: 0, localPort: 1 });
  const command = a.exec("b", "echo $$ >pid; exec sleep 300");
  await b.pidFrom("pid");
  await b.down();
  t.equal((await command).status, "unknown");
  await a.down();

  const isReleased = async () => {
    // Until the next turn, the timer that woke this check is listed too.
    await nextTurn();
    const left = process.getActiveResourcesInfo();
    for (const kind of before) if (left.includes(kind)) left.splice(left.indexOf(kind), 1);
    if (left.length > 0) throw new Error(`still active: ${left.join(", ")}`);
    return true;
  };
  await t.resolves(until("everything to be released", isReleased, 15_000));
});
