// Here the length of the absence is the subject, so these tests do sleep. They run side by side.
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { expectRecovery, needsLab, startSites } from "./lab.js";

t.jobs = 3;

for (const kind of ["home", "symmetric"]) {
  t.test(`a lid closed for 2 minutes, behind ${kind} routers`, { ...needsLab }, async (t) => {
    const { a, b, connected } = await startSites(t, kind, kind);
    await connected();
    process.kill(b.daemon.pid, "SIGSTOP");
    b.on.become("offline");
    await sleep(120_000);
    b.on.become(kind);
    process.kill(b.daemon.pid, "SIGCONT");
    await Promise.all([expectRecovery(t, a, b), expectRecovery(t, b, a)]);
  });
}

t.test("the only relay is down for 40 s", { ...needsLab }, async (t) => {
  const { hub, a, b, connected } = await startSites(t, "symmetric", "noudp");
  await connected();
  await hub.kill();
  await sleep(40_000);
  await hub.up();
  await Promise.all([expectRecovery(t, a, b), expectRecovery(t, b, a)]);
});
