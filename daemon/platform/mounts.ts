/** Finds the mount point of a path without touching the path, since its file system may never answer. */
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { win32 } from "node:path";

export class Mounts {
  #points = new Set<string>();

  /** `path` is absolute, with its links resolved. */
  pointOf(path: string): string {
    if (process.platform === "win32") return win32.parse(path).root.toUpperCase();
    for (let end = path.length; end > 0; end = path.lastIndexOf("/", end - 1)) {
      if (this.#points.has(path.slice(0, end))) return path.slice(0, end);
    }
    return "/";
  }

  async refresh(): Promise<void> {
    if (process.platform === "linux") this.#points = new Set(linuxMounts(readFileSync("/proc/self/mounts", "utf8")));
    if (process.platform === "darwin")
      this.#points = new Set(macMounts((await promisify(execFile)("/sbin/mount", { timeout: 2000 })).stdout));
  }
}

export function linuxMounts(table: string): string[] {
  return [...table.matchAll(/^\S* (\S+) /gm)].map(([, point = ""]) =>
    point.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8))),
  );
}

/** What is mounted on the data volume is reached without that volume's prefix. */
export function macMounts(table: string): string[] {
  return [...table.matchAll(/ on (?:\/System\/Volumes\/Data(?=\/))?(\/.*) \([^(]*\)$/gm)].map(
    ([, point = ""]) => point,
  );
}
