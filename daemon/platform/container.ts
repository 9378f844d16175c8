import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** What Docker, Podman and systemd-nspawn or LXC leave in a container. WSL writes the last too, and is not one. */
export function isInContainer(root = "/"): boolean {
  if (process.platform !== "linux") return false;
  const read = (path: string): string => {
    try {
      return readFileSync(join(root, path), "latin1");
    } catch {
      return "";
    }
  };
  return (
    [".dockerenv", "run/.containerenv"].some((path) => existsSync(join(root, path))) ||
    /^(lxc|systemd-nspawn|docker|podman|oci)/.test(read("run/systemd/container")) ||
    /[/:](docker|kubepods|lxc)[/.-]/.test(read("proc/1/cgroup")) ||
    existsSync(join(root, "var/run/secrets/kubernetes.io"))
  );
}
