import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { freePort } from "./machine.js";
import { until } from "./wait.js";

/** A real sshd on loopback, with `server`'s home as HOME. Returns the words after `ssh` that lead `client` to it. */
export async function startSshd(t, server, client) {
  const port = await freePort();
  const hostKey = server.path("../sshd_host_key");
  const userKey = client.path("../sshd_user_key");
  for (const key of [hostKey, userKey]) execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  // As root, sshd insists on its privilege separation folder.
  if (process.platform === "linux" && process.geteuid() === 0) mkdirSync("/run/sshd", { recursive: true });
  const settings = [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${hostKey}`,
    `AuthorizedKeysFile ${userKey}.pub`,
    `SetEnv HOME=${server.home}`,
    "AcceptEnv LANG LC_* COLORTERM GIT_PROTOCOL",
    "MaxSessions 100",
    "KexAlgorithms curve25519-sha256",
    "PidFile none",
    ...["StrictModes", "UsePAM", "PermitUserRC", "PrintMotd", "PrintLastLog"].map((name) => `${name} no`),
  ];
  const config = server.write("../sshd_config", `${settings.join("\n")}\n`);
  const sshd = server.spawn(["sh", "-c", `exec "$(command -v sshd)" -D -e -f ${config}`]);
  t.teardown(() => sshd.kill());
  await until("sshd to listen", () => /Server listening/.test(sshd.errors()));
  const knownHosts = client.write("../sshd_known_hosts", `[127.0.0.1]:${port} ${server.read("../sshd_host_key.pub")}`);
  return ["-F", "none", "-i", userKey, "-p", String(port), "-o", `UserKnownHostsFile=${knownHosts}`, "127.0.0.1"];
}
