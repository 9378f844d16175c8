import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import t from "tap";
import { Trust } from "../../dist/daemon/fleet/membership/trust.js";
import { scratch, startMachines } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { until, untilGone } from "../support/wait.js";

const { host, guest } = await startMachines(t, ["host", "guest"]);

async function startWork(name, terms) {
  await guest.call("POST", "/v1/trust", { code: (await host.call("POST", "/v1/codes", terms)).code });
  const command = guest.exec("host", `echo $$ >${name}; exec sleep 300`);
  await guest.call("POST", "/v1/machines/host/terminals", { command: `echo $$ >${name}-shell; exec sleep 300` });
  return { command, pid: await host.pidFrom(name), shell: await host.pidFrom(`${name}-shell`) };
}

t.test("a guest lapses while the daemon has no descriptors left", needs("prlimit"), async (t) => {
  const { command, pid, shell } = await startWork("starved", { maxSec: 4 });
  const prlimit = (...words) => execFileSync("prlimit", [`--pid=${host.daemon.pid}`, ...words], { encoding: "utf8" });
  const usual = prlimit("--nofile", "--noheadings", "--output=SOFT").trim();
  prlimit("--nofile=3:");
  t.match(await command, { status: "unknown", reason: /lapsed/ });
  await untilGone(pid);
  prlimit(`--nofile=${usual}:`);
  await untilGone(shell);
  await until("the lapse to be stored", () => JSON.parse(host.read(".mesh/trust.json")).guests[0].ended === "lapsed");
});

t.test("a guest lapses, and is removed, although the jobs cannot be listed", async (t) => {
  rmSync(host.path(".mesh/jobs"), { recursive: true });
  writeFileSync(host.path(".mesh/jobs"), "");
  t.teardown(() => rmSync(host.path(".mesh/jobs")));
  const lapsing = await startWork("lapsing", { maxSec: 4 });
  t.match(await lapsing.command, { status: "unknown", reason: /lapsed/ });
  for (const pid of [lapsing.pid, lapsing.shell]) await untilGone(pid);
  t.equal((await host.exec("local", "echo well")).stdout, "well\n");

  const removed = await startWork("removed", {});
  rmSync(host.path(".mesh/terminals"), { recursive: true });
  t.equal((await host.call("DELETE", "/v1/machines/guest")).temporary, true);
  t.equal((await removed.command).status, "unknown");
  for (const pid of [removed.pid, removed.shell]) await untilGone(pid);
});

t.test("a listener that fails does not keep a change of trust from the others", async (t) => {
  const heard = [];
  const trust = Trust.open(scratch(t), "box", { error: () => heard.push("logged") });
  trust.on("changed", () => JSON.parse("{")).on("changed", () => heard.push("told"));
  trust.restrict({});
  t.strictSame(heard, ["logged", "told"]);
});
