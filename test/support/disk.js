import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync } from "node:fs";

/**
 * A small tmpfs at `folder`, in a private mount namespace that goes with the test. Programs see it when they are run
 * with `prefix`, and the test itself through `outside`.
 */
export async function smallDisk(t, folder, size) {
  mkdirSync(folder, { recursive: true });
  const script = `mount -t tmpfs -o size=${size},mode=700 tmpfs "$0" && echo mounted && exec cat`;
  const holder = spawn("unshare", ["--mount", "--propagation", "private", "sh", "-c", script, folder]);
  t.teardown(() => holder.stdin.end());
  await Promise.race([
    once(holder.stdout, "data"),
    holder.stderr.toArray().then((said) => Promise.reject(new Error(`cannot mount a tmpfs: ${said}`))),
  ]);
  const prefix = ["nsenter", `--mount=/proc/${holder.pid}/ns/mnt`];
  const outside = `/proc/${holder.pid}/root${folder}`;
  return {
    prefix,
    outside,
    fill() {
      try {
        for (;;) appendFileSync(`${outside}/filler`, Buffer.alloc(4096));
      } catch (error) {
        if (error.code !== "ENOSPC") throw error;
      }
    },
    makeReadOnly: () => execFileSync(prefix[0], [prefix[1], "mount", "-o", "remount,ro", folder]),
  };
}
