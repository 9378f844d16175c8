import {
  CIPHERS,
  DEFAULT_USER,
  HOST_KEY_ALIAS,
  KEX_ALGORITHMS,
  KNOWN_HOSTS_LINE,
} from "../../dist/ssh-bridge/client-settings.js";

/**
 * The system's OpenSSH programs, run as `machine`'s user, with a `config` file that leads NAME.mesh to the bridge.
 * `ssh`, `scp` and `sftp` resolve as `Machine.mesh` does, and `start` returns the child as `Machine.spawn` does.
 */
export function sshFrom(machine) {
  const lines = [
    "Host *.mesh",
    "ProxyCommand mesh ssh-proxy %h",
    `User ${DEFAULT_USER}`,
    `HostKeyAlias ${HOST_KEY_ALIAS}`,
    `UserKnownHostsFile ${machine.write("bridge_known_hosts", `${KNOWN_HOSTS_LINE}\n`)}`,
    `KexAlgorithms ${KEX_ALGORITHMS}`,
    `Ciphers ${CIPHERS}`,
  ];
  const config = machine.write("bridge_config", `${lines.join("\n")}\n`);
  const start = (program, args, options) => machine.spawn([program, "-F", config, ...args], options);
  return {
    config,
    start,
    ssh: (...args) => start("ssh", args, { input: "" }).done,
    scp: (...args) => start("scp", args, { input: "" }).done,
    /** Runs the lines of `batch`, and stops at the first that fails. */
    sftp: (host, batch) => start("sftp", ["-b", "-", host], { input: batch }).done,
  };
}
