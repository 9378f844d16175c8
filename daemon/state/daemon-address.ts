/** How a client finds its daemon. */
import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { errnoOf, MeshError } from "../base/errors.js";
import { isOwnProcess } from "../platform/processes.js";

export const DAEMON_FILE = "daemon.json";

export interface DaemonAddress {
  url: string;
  token: string;
  pid: number;
  /** Tells this process from a later one with the same pid. */
  stamp?: string;
  /** Tells the daemon's state folder from a copy of it. */
  folder?: string;
  /** Release 0.3.0 does not say. */
  version?: string;
}

export function meshHome(): string {
  const given = process.env.MESH_HOME;
  // Settings files and service managers pass ~ on unexpanded.
  return given ? resolve(given.replace(/^~(?=$|[/\\])/, homedir)) : join(homedir(), ".mesh");
}

export function folderIdentity(home: string): string {
  return String(statSync(home, { bigint: true }).ino);
}

/** Throws unless the daemon is a live process of this user: after a crash, someone else may hold its port. */
export function locateDaemon(home: string): DaemonAddress {
  const path = join(home, DAEMON_FILE);
  let found: Partial<DaemonAddress> | null = null;
  try {
    found = JSON.parse(readFileSync(path, "utf8")) as Partial<DaemonAddress> | null;
  } catch (error) {
    if (errnoOf(error) === "EACCES" || errnoOf(error) === "EPERM") {
      throw new MeshError("daemon_unreachable", `This process may not read ${path}.`, {
        suggestion: "Run as the user who owns that folder, and outside any sandbox that hides it.",
      });
    }
  }
  const { url, token, pid, stamp, folder, version } = found ?? {};
  const isComplete = typeof url === "string" && typeof token === "string" && typeof pid === "number" && pid > 0;
  if (!isComplete || !isOwnProcess(pid, stamp) || (folder !== undefined && folder !== folderIdentity(home))) {
    throw new MeshError("daemon_not_running", "The mesh daemon is not running on this machine.");
  }
  return { url, token, pid, stamp, folder, version };
}
