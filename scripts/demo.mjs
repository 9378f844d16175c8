// Pairs two throwaway machines on this computer, runs a command across them, and cleans up.
// An argument names another mesh program to use.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { isolate } from "./isolate.mjs";

isolate();
const CLI = process.argv[2] ?? fileURLToPath(new URL("../dist/cli/mesh.cjs", import.meta.url));
const MACHINES = ["laptop", "atlas"];
const root = mkdtempSync(join(tmpdir(), "mesh-demo-"));

function run(machine, args, stdio) {
  const home = join(root, machine);
  mkdirSync(home, { recursive: true });
  const settings = {
    MESH_HOME: join(home, ".mesh"),
    MESH_API_PORT: "0",
    MESH_PORT: "0",
    MESH_RELAY: "off",
    MESH_MDNS: "off",
  };
  const env = { ...process.env, HOME: home, USERPROFILE: home, ...settings };
  return spawnSync(process.execPath, [CLI, ...args], { env, stdio, encoding: "utf8" });
}

function show(machine, ...args) {
  console.log(`\n${machine}$ mesh ${args.map((word) => (word.includes(" ") ? `'${word}'` : word)).join(" ")}`);
  const { status, stdout } = run(machine, args, ["ignore", "pipe", "inherit"]);
  process.stdout.write(stdout);
  if (status !== 0) throw new Error(`mesh ${args[0]} failed`);
  return stdout.trim();
}

// Ctrl-C then ends only the step in progress, and the cleaning up still happens.
process.on("SIGINT", () => {});
try {
  show("laptop", "up", "--name", "laptop");
  show("atlas", "join", "--name", "atlas", show("laptop", "invite"));
  show("laptop", "ls");
  show("laptop", "exec", "atlas", 'echo "Hello over QUIC, from $HOME"');
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  for (const machine of MACHINES) run(machine, ["down"], "ignore");
  rmSync(root, { recursive: true, force: true });
  console.log("\nBoth machines are stopped and their folders removed.");
}
