// Lab hosts that have both a mesh daemon and OpenSSH.
import { mkdirSync } from "node:fs";
import { Lab, startHub } from "../../test/lab/lab.js";
import { must } from "../../test/support/machine.js";
import { until } from "../../test/support/wait.js";

/** Paired hosts `a` and `b`, with `ssh -F ssh b` working from `a`. They share a LAN, or sit behind routers of a kind. */
export async function startPair(t, routers) {
  const lab = new Lab(t);
  const lan = routers ? undefined : lab.lan();
  const [a, b] = await Promise.all(
    ["a", "b"].map((name) => lab.machine(name, { on: lan ?? lab.router(routers) }).up()),
  );
  const hub = lan ? undefined : await startHub(lab);
  await hub?.admit(b);
  await (hub ?? b).admit(a);
  await a.sees("b", { path: lan ? "lan" : routers === "home" ? "direct" : "relay" });
  // ssh cannot punch, so it is given a forwarded port.
  if (!lan) b.on.forward(22, b.address);

  await must(a, "ssh-keygen -qt ed25519 -N '' -f key && ssh-keygen -qt ed25519 -N '' -f host");
  const hosts = [`Host b\nHostName ${lan ? b.address : b.on.publicAddress}`];
  if (hub) hosts.push(`Host hub\nHostName ${hub.address}`);
  const common = `IdentityFile ${a.path("key")}\nStrictHostKeyChecking no\nUserKnownHostsFile ${a.path("known")}`;
  a.write("ssh", `${common}\nLogLevel ERROR\n${hosts.join("\n")}\n`);
  for (const host of hub ? [b, hub] : [b]) await startSshd(host, a);
  return { lab, a, b, hub };
}

export async function startSshd(host, client) {
  mkdirSync("/run/sshd", { recursive: true });
  const options = [
    `AuthorizedKeysFile=${client.path("key.pub")}`,
    "StrictModes=no",
    "PidFile=none",
    "Subsystem=sftp internal-sftp",
    `SetEnv=HOME=${host.home}`,
  ].flatMap((option) => ["-o", option]);
  host.spawn(["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", client.path("host"), ...options]);
  await until("sshd", async () => (await client.sh(`ssh -F ssh ${host.name} true`)).code === 0);
}
