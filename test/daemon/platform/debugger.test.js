import { readdirSync } from "node:fs";
import t from "tap";
import { CLI, Machine, must } from "../../support/machine.js";
import { needs } from "../../support/needs.js";
import { isAlive, until } from "../../support/wait.js";

const box = await new Machine(t, "box").up();
const listeners = async (pid) =>
  (await must(box, "ss -Hltnp")).split("\n").filter((line) => line.includes(`pid=${pid},`));
const recordIn = (kind, file) =>
  JSON.parse(box.read(`.mesh/${kind}/${readdirSync(box.path(".mesh", kind))[0]}/${file}`));

t.test("SIGUSR1 opens no debugger in any of mesh's processes, and ends none", needs("ss"), async (t) => {
  await box.ok("job", "start", "local", "sleep 300");
  await box.call("POST", "/v1/machines/local/terminals", {});
  const command = box.start(["exec", "local", "echo ready; cat"]);
  await command.waitFor(/ready/);
  const bridge = box.start(["mcp", "serve"]);
  bridge.stdin.write('{"jsonrpc":"2.0","id":1,"method":"ping"}\n');
  await bridge.waitFor(/"id":1/);
  const pids = {
    daemon: box.daemon.pid,
    command: command.pid,
    bridge: bridge.pid,
    job: recordIn("jobs", "job.json").supervisor.pid,
    terminal: recordIn("terminals", "terminal.json").host.pid,
  };
  const before = await Promise.all(Object.values(pids).map(listeners));
  for (const pid of Object.values(pids)) process.kill(pid, "SIGUSR1");

  // Bare Node is signalled last, and shows both how long it takes and that the check can see it.
  const bare = box.spawn([
    process.execPath,
    "--inspect-port=0",
    "-e",
    "console.log('ready'); setInterval(() => {}, 1000)",
  ]);
  await bare.waitFor(/ready/);
  bare.kill("SIGUSR1");
  await until("its debugger", async () => (await listeners(bare.pid)).length > 0);
  bare.kill();
  for (const [index, [name, pid]] of Object.entries(pids).entries())
    t.strictSame([await listeners(pid), isAlive(pid)], [before[index], true], name);
});

t.test("a debugger that the signal opened during start-up is closed", needs("ss"), async (t) => {
  const early = box.write("early.cjs", 'require("node:inspector").open(0);');
  const command = box.spawn([process.execPath, "-r", early, CLI, "exec", "local", "echo ready; cat"]);
  await command.waitFor(/ready/);
  t.match(command.errors(), /Debugger listening/);
  t.strictSame(await listeners(command.pid), []);
});
