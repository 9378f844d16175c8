import { cpSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import t from "tap";
import { CLI, Machine, startFleet } from "../support/machine.js";
import { needsLinux } from "../support/needs.js";
import { until } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);
const meshOnAtlas = `MESH_HOME='${atlas.meshHome}' '${process.execPath}' '${CLI}'`;

t.test("a restart returns when the machine is back, with its settings and its jobs", async (t) => {
  const { jobId } = await laptop.call("POST", "/v1/machines/atlas/jobs", { command: "sleep 600" });
  const before = [laptop.daemon.pid, atlas.daemon.pid];
  t.match(await laptop.json("restart", "@all"), { results: [{ machine: "atlas" }, { machine: "laptop" }] });
  t.notOk([laptop.daemon.pid, atlas.daemon.pid].some((pid) => before.includes(pid)));
  t.equal((await atlas.call("GET", "/v1/relay")).setting, "off");
  await laptop.sees("atlas");
  t.equal((await laptop.call("GET", `/v1/machines/atlas/jobs/${jobId}`)).status, "running");
});

t.test("mesh down is refused over mesh, and mesh restart there is safe", async (t) => {
  const { pid } = atlas.daemon;
  const { stderr } = await laptop.exec("atlas", `${meshOnAtlas} down; ${meshOnAtlas} up`);
  t.match(stderr, /came over mesh[^]*mesh restart/);
  t.equal(atlas.daemon.pid, pid);
  await laptop.exec("atlas", `${meshOnAtlas} restart`);
  await until("a new daemon", () => atlas.daemon.pid !== pid);
  t.equal((await atlas.call("GET", "/v1/relay")).setting, "off");
  await laptop.sees("atlas");
});

t.test("a daemon that could not start again is left running", async (t) => {
  const { pid } = atlas.daemon;
  const config = atlas.write(".mesh/config.json", '{"prot": 1}');
  t.match(await laptop.mesh("restart", "atlas"), { code: 1, stderr: /unknown setting "prot"/ });
  rmSync(config);
  t.strictSame(await laptop.call("POST", "/v1/machines/atlas/restart", { instanceId: "earlier" }), {
    restarting: false,
  });
  await atlas.call("PATCH", "/v1/access/laptop", { capabilities: ["jobs"] });
  t.equal((await laptop.error("POST", "/v1/machines/atlas/restart", { instanceId: "any" })).code, "capability_denied");
  t.equal(atlas.daemon.pid, pid);
});

t.test(
  "jobs and the stable path outlive the Node that started them; under systemd a job gets a scope",
  needsLinux,
  async (t) => {
    const box = new Machine(t, "box", { env: { INVOCATION_ID: "1" } });
    // A stand-in, which refuses as a system with no user manager does.
    box.write("../bin/busctl", `#!/bin/sh\necho "$@" >>'${box.path("asked")}'; exit 1\n`, { mode: 0o755 });
    const [old, next] = ["v20.1.0", "v22.0.0"].map((version) => box.path("versions", version, "bin/node"));
    for (const node of [old, next]) {
      mkdirSync(dirname(node), { recursive: true });
      // A Node that is built as a shared library looks for that beside its bin folder.
      symlinkSync(join(dirname(process.execPath), "../lib"), join(dirname(node), "../lib"));
      // A hard link would change the file's ctime, and fail a tar that another test is making of it.
      cpSync(process.execPath, node);
    }
    await box.spawn([old, CLI, "up"]).done;
    const { command, args } = JSON.parse((await box.spawn([old, CLI, "mcp", "path", "--json"]).done).stdout);
    rmSync(old);

    const { jobId } = await box.call("POST", "/v1/machines/local/jobs", {
      command: "echo $PPID >supervisor; sleep 600",
    });
    const supervisor = await box.pidFrom("supervisor");
    t.equal((await box.call("GET", `/v1/machines/local/jobs/${jobId}`)).status, "running");
    t.equal(readFileSync(`/proc/${supervisor}/cmdline`, "utf8").split("\0")[0], next);
    t.match(box.read("asked"), new RegExp(`StartTransientUnit \\S+ mesh-\\S+.scope fail 3 PIDs au 1 ${supervisor} `));
    t.match(await box.spawn(["env", "-i", command, args[0], "--version"]).done, { code: 0, stdout: /^\d+\.\d+/ });
    t.match(await box.mesh("doctor"), { stdout: /^warn +node .*is gone.\n.*mesh restart/m });
  },
);
