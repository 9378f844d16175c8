// mesh upgrade between real daemons. The cases run in order, on one fleet.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { lockHolder } from "../../dist/daemon/state/lock.js";
import { allConnected, CLI, Machine } from "../support/machine.js";
import { needsLinux } from "../support/needs.js";
import { needsRelease, ReleasedMachine } from "../support/release.js";
import { UNIT, withSystemctl } from "../support/systemctl.js";
import { until } from "../support/wait.js";

const NEXT = "99.0.0";

/** This build as npm would pack it, with another version. Files in the target's home make it crash or wait. */
function packNextVersion(machine) {
  const [root, copy] = [join(CLI, "../../.."), machine.path("package")];
  for (const name of ["dist", "mcp-bridge/skill"]) cpSync(join(root, name), join(copy, name), { recursive: true });
  const manifest = JSON.parse(readFileSync(join(root, "package.json")));
  writeFileSync(join(copy, "package.json"), JSON.stringify({ ...manifest, version: NEXT }));
  const prepend = (name, code) => writeFileSync(join(copy, name), code + readFileSync(join(copy, name)));
  const has = (name) => `fileSystem.existsSync(process.env.HOME + "/${name}")`;
  const waitWhile = (name) => `while (${has(name)}) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);`;
  prepend(
    "dist/daemon/main.cjs",
    `const fileSystem = require("fs"); if (${has("crash")}) process.exit(3); ${waitWhile("hold-trying")}`,
  );
  prepend("dist/cli/installer/update-entries.js", `import fileSystem from "fs"; ${waitWhile("hold-completing")}`);
  execFileSync("tar", ["-czf", "next.tgz", "package"], { cwd: machine.home });
  return machine.path("next.tgz");
}

t.test("upgrading", { ...needsLinux, ...needsRelease }, async (t) => {
  const laptop = new Machine(t, "laptop");
  const atlas = withSystemctl(new ReleasedMachine(t, "atlas"));
  atlas.env.MESH_HOME = atlas.meshHome = atlas.path("it's state");
  atlas.write(".profile", `PATH='${atlas.env.PATH}'\n`);
  await Promise.all([laptop.up(), atlas.up()]);
  await laptop.admit(atlas);
  await atlas.ok("mcp", "install", "--client", "cursor");
  await atlas.ok("service", "install");
  await allConnected([laptop, atlas]);
  const { jobId } = await laptop.call("POST", "/v1/machines/atlas/jobs", { command: "sleep 600" });
  const { id: terminalId } = await atlas.call("POST", "/v1/machines/local/terminals", {});
  const next = packNextVersion(laptop);

  const app = (...names) => join(atlas.meshHome, "app", ...names);
  const progress = () => JSON.parse(readFileSync(app("upgrade.json")));
  const reaches = (...steps) => until(`the step ${steps}`, () => steps.includes(progress().step));
  const running = async () => (await atlas.call("GET", "/v1/daemon")).program;
  async function upgrade(args, timeouts) {
    await allConnected([laptop, atlas]);
    laptop.env.MESH_TEST_TIMEOUTS = JSON.stringify({ upgradeSteady: 50, ...timeouts });
    return laptop.mesh("upgrade", ...args);
  }

  t.match(await atlas.spawn([process.execPath, CLI, "upgrade", "@all"]).done, {
    code: 1,
    stderr: /older.*\n.*mesh restart/,
  });

  await t.test("a build that crashes at start leaves the release running, and the next machine alone", async (t) => {
    const unit = atlas.read(UNIT);
    atlas.write("crash", "");
    const { code, stderr } = await upgrade(["--package", next, "@all"]);
    rmSync(atlas.path("crash"));
    t.equal(code, 1);
    t.match(
      stderr,
      /atlas: The daemon could not start: it ended with code 3. atlas has gone back[^]*laptop: It was left/,
    );
    t.strictSame([await running(), atlas.read(UNIT), atlas.daemon.pid], [undefined, unit, Number(atlas.read("pid"))]);
    t.strictSame(readdirSync(app()).sort(), ["lock", "upgrade.json"]);
  });

  await t.test("the release takes this build with exec alone, and its service and MCP entry follow", async (t) => {
    await atlas.call("PATCH", "/v1/access/laptop", { capabilities: ["exec"] });
    t.match(await upgrade(["atlas"]), { code: 0, stderr: /atlas now runs this build.\n$/ });
    t.equal(await running(), realpathSync(app("current")));
    t.equal(atlas.daemon.pid, Number(atlas.read("pid")), "as the service");
    t.match(atlas.read(UNIT), `ExecStart="${app("node")}" "${app("current/dist/cli/mesh.cjs")}" "daemon"`);
    t.has(JSON.parse(atlas.read(".cursor/mcp.json")).mcpServers.mesh, { command: app("node") });
    await atlas.call("PATCH", "/v1/access/laptop", { capabilities: ["exec", "jobs"] });
    const { pid } = atlas.daemon;
    t.match(await upgrade(["atlas"]), { code: 0, stderr: /already runs/ });
    t.equal(atlas.daemon.pid, pid);
  });

  const good = await running();
  // From here on there is no service manager to bring it back.
  rmSync(atlas.path(UNIT));

  await t.test("a new daemon that gets no link gives way to the old", async (t) => {
    atlas.write("hold-trying", "");
    const done = upgrade(["--package", next, "atlas"], { upgradeTrial: 6000 });
    await reaches("trying");
    process.kill(laptop.daemon.pid, "SIGSTOP");
    rmSync(atlas.path("hold-trying"));
    await reaches("failed");
    process.kill(laptop.daemon.pid, "SIGCONT");
    t.match(await done, { code: 1, stderr: /within 6 s.* has gone back/ });
    t.equal(await running(), good);
  });

  await t.test("kill -9 of the old daemon while the build arrives", async (t) => {
    const tar = atlas.write("../bin/tar", "#!/bin/sh\necho $$ >~/tar; exec sleep 60\n", { mode: 0o755 });
    const done = upgrade(["--package", next, "atlas"]);
    await atlas.pidFrom("tar");
    rmSync(tar);
    await atlas.kill();
    t.match(await done, { code: 1, stderr: /still runs its old build/ });
    t.equal(await until("the daemon to be back", running), good);
  });

  await t.test("kill -9 of the new daemon", async (t) => {
    const { pid } = atlas.daemon;
    const done = upgrade(["--package", next, "atlas"], { upgradeSteady: 3000 });
    await until("the new daemon", () => atlas.daemon.pid !== pid);
    await atlas.kill();
    t.match(await done, { code: 1, stderr: /has gone back/ });
    t.equal(await running(), good);
  });

  for (const step of ["stopping", "trying", "completing"]) {
    await t.test(`kill -9 of the restarter while ${step}`, async (t) => {
      const hold = atlas.write(step === "completing" ? "hold-completing" : "hold-trying", "");
      const done = upgrade(["--package", next, "atlas"]);
      // A slow machine may be past the first step by the time that it is seen.
      await reaches(step, ...(step === "stopping" ? ["trying"] : []));
      process.kill(lockHolder(app()), "SIGKILL");
      rmSync(hold);
      if (step === "completing") t.match(await done, { code: 0 });
      else t.match(await done, { code: 1, stderr: /interrupted. atlas has gone back/ });
      t.equal(await running(), realpathSync(app("current")));
      t.equal((await running()) === good, step !== "completing");
    });
  }

  await t.test("afterwards", async (t) => {
    await laptop.sees("atlas", { status: "online", version: NEXT });
    t.match(await laptop.ok("ls"), /VERSION\n[^]*99\.0\.0/);
    t.equal(
      (await atlas.spawn([process.execPath, CLI, "--version"]).done).stdout,
      `${NEXT}\n`,
      "an earlier copy hands over",
    );
    t.ok(existsSync(good), "the previous build stays");
    t.equal((await laptop.call("GET", `/v1/machines/atlas/jobs/${jobId}`)).status, "running");
    await atlas.call("POST", `/v1/machines/local/terminals/${terminalId}/input`, { data: "echo $$ >shell\n" });
    t.ok(await atlas.pidFrom("shell"), "the terminal still works");
    t.match(await upgrade(["--package", laptop.write("notes.tgz", "hello"), "atlas"]), {
      code: 1,
      stderr: /notes.tgz is damaged/,
    });
  });
});
