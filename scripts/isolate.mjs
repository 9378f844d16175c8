// The QUIC engine sends discovery packets to the local network by itself. Throwaway machines should not.
import { spawnSync } from "node:child_process";

/** On Linux, runs this script again in a network that holds only loopback, and exits with its code. */
export function isolate() {
  if (process.platform !== "linux" || process.env.MESH_ISOLATED) return;
  const isRoot = process.geteuid() === 0;
  const flags = isRoot ? ["--net"] : ["--net", "--map-root-user"];
  const unshare = (command, options) =>
    spawnSync(
      "unshare",
      [...flags, "sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh", ...command],
      options,
    );
  if (unshare(["true"]).status !== 0) {
    console.error("No private network can be made here (that takes unshare and ip), so this runs on the real one.");
    return;
  }
  const env = { ...process.env, MESH_ISOLATED: isRoot ? "root" : "user" };
  process.exit(unshare(process.argv, { stdio: "inherit", env }).status ?? 1);
}
