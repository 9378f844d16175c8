import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { orUndefined } from "../base/errors.js";

/** Checks for the files that Docker, Podman, LXC, systemd-nspawn and Kubernetes create. WSL is not a container. */
export function isInContainer(root = "/"): boolean {
  if (process.platform !== "linux") return false;
  const read = (path: string): string => orUndefined(() => readFileSync(join(root, path), "latin1")) ?? "";
  return (
    [".dockerenv", "run/.containerenv"].some((path) => existsSync(join(root, path))) ||
    /^(lxc|systemd-nspawn|docker|podman|oci)/.test(read("run/systemd/container")) ||
    /[/:](docker|kubepods|lxc)[/.-]/.test(read("proc/1/cgroup")) ||
    existsSync(join(root, "var/run/secrets/kubernetes.io"))
  );
}
