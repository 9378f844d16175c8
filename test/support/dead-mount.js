import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { needsRoot, skipIf } from "./needs.js";

const SERVER = fileURLToPath(new URL("fuse-server.js", import.meta.url));

export const needsFuse = { ...skipIf(!existsSync("/dev/fuse") && "needs /dev/fuse"), ...needsRoot("nsenter", "mount") };

/**
 * A private mount namespace, which programs see when they are run with `prefix`:
 *
 *     const { prefix, deadMount } = await privateMounts(t);
 *     const { a, b } = await startFleet(t, ["a", "b"], { prefix });
 *     await deadMount(t, b.path("share"));
 */
export async function privateMounts(t) {
  const holder = await started(t, ["unshare", "--mount", "--propagation", "private", "sh", "-c", "echo; exec cat"]);
  const prefix = ["nsenter", `--mount=/proc/${holder.pid}/ns/mnt`];

  /**
   * Mounts a file system that never answers, as a dead NFS share does. With `cached`, as when a share has only just
   * died, it still finds, describes and opens `file` (1 MiB) and `folder`, but reads, lists and changes nothing.
   * After `end()`, and at the end of `t`, every call on it fails.
   */
  async function deadMount(t, folder, { cached = false } = {}) {
    mkdirSync(folder, { recursive: true });
    const server = await started(t, [...prefix, process.execPath, SERVER, folder, cached ? "cached" : "dead"]);
    return { end: server.end };
  }
  return { prefix, deadMount };
}

async function started(t, [program, ...args]) {
  const child = spawn(program, args, { env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` } });
  const closed = once(child, "close");
  const end = () => {
    child.kill("SIGKILL");
    return closed;
  };
  t.teardown(end);
  await Promise.race([
    once(child.stdout, "data"),
    child.stderr.toArray().then((said) => Promise.reject(new Error(`cannot mount: ${said}`))),
  ]);
  return { pid: child.pid, end };
}
