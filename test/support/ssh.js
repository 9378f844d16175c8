import { configText, currentPaths } from "../../dist/cli/ssh/client-options.js";
import { thisProgram } from "../../dist/daemon/control.js";

/**
 * The system's OpenSSH programs, run as `machine`'s user, with the `config` file that `mesh ssh-config print` gives.
 * `ssh`, `scp` and `sftp` resolve as `Machine.mesh` does, and `start` returns the child as `Machine.spawn` does.
 */
export function sshFrom(machine) {
  const paths = { ...currentPaths(thisProgram()), home: machine.meshHome };
  const config = machine.write("bridge_config", configText(paths, process.platform));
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
