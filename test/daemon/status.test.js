import { totalmem, userInfo } from "node:os";
import t from "tap";
import { IN_PROCESS } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { isAlive, until } from "../support/wait.js";

t.test("status, live and last known (nvidia-smi is a stand-in)", async (t) => {
  const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
  const { tool } = await startBridge(t, laptop);
  const status = () => tool("machine_status", { machine_id: "atlas" });
  const probe = (script) => atlas.write("../bin/nvidia-smi", `#!/bin/sh\n${script}`, { mode: 0o755 });
  const probed = (wanted) =>
    until(`a probe that is ${wanted}`, async () => (await status()).gpuProbe.status === wanted);

  probe("echo No devices were found; exit 6");
  await probed("none");
  await atlas.ok("allow", "laptop", "jobs,screen");
  t.match(await status(), {
    name: "atlas",
    lastKnown: false,
    user: userInfo().username,
    shell: "/bin/bash",
    home: atlas.home,
    memory: { totalBytes: totalmem() },
    disk: { freeBytes: Number },
    capabilities: ["jobs", "screen"],
    screenshot: { available: false, problem: /off/ },
    gpus: { length: 0 },
  });

  probe("echo '0, NVIDIA H100, 81559, 1200, 97'");
  await probed("ok");
  const job = await laptop.ok("job", "start", "--name", "train", "--gpu", "0", "atlas", "sleep 300");
  t.match(await laptop.ok("status", "atlas"), `NVIDIA H100, 1200 of 81559 MiB, 97% busy, reserved by ${job} (train)`);
  await until("the list to show the card", async () => (await laptop.sees("atlas")).gpus[0].model === "NVIDIA H100");

  probe("echo $$ >$HOME/hung; exec sleep 300");
  const hung = await status();
  t.match(hung.gpuProbe, { status: "failed", problem: /not answered/ });
  const pid = await atlas.pidFrom("hung");
  t.ok(isAlive(pid), "the answer did not wait for the probe");
  probe("exit 6");
  process.kill(pid);

  await atlas.down();
  await laptop.down();
  await laptop.up();
  t.match(await status(), { status: "offline", lastKnown: true, home: atlas.home, measuredAt: /^20/ });
  t.match(await laptop.ok("status", "atlas"), /^atlas is offline. These are its last known values/);
});
