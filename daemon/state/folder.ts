import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, readdirSync, rmSync, statfsSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { MeshError, messageOf } from "../base/errors.js";
import { TIMEOUTS } from "../base/timeouts.js";
import { VERSION } from "../base/version.js";
import { foreignOwner, makePrivate } from "../platform/windows/access-list.js";
import { DAEMON_FILE, type DaemonAddress } from "./daemon-address.js";
import { hasLostLock, requireLock } from "./lock.js";
import { attempt } from "./notes.js";
import { readJson } from "./read.js";
import { replaceJson } from "./replace.js";

export const STATE_FORMAT = 1;

/** Makes sure that the state folder exists, is private, and has a format that this release reads. */
export function prepareFolder(home: string): void {
  try {
    mkdirSync(home, { recursive: true, mode: 0o700 });
    readdirSync(home);
  } catch (error) {
    throw new MeshError("persist_failed", `Cannot use ${home} as the state folder: ${messageOf(error)}.`, {
      suggestion: "Set MESH_HOME to a folder that you own.",
    });
  }
  if (process.platform === "win32") restrictByAccessList(home);
  else restrictByMode(home);
  const format = readJson(formatPath(home), z.object({ format: z.int().min(1) }))?.format;
  if (format !== undefined && format > STATE_FORMAT) {
    throw new MeshError("state_too_new", `${home} has format ${format}, and this mesh reads up to ${STATE_FORMAT}.`);
  }
  keepReserve(home);
}

function restrictByMode(home: string): void {
  const { uid, mode } = statSync(home);
  if (uid !== process.geteuid?.()) {
    throw new MeshError("state_exposed", `${home} belongs to another user (uid ${uid}).`, {
      suggestion: "Run mesh as that user, or set MESH_HOME to a folder that you own.",
    });
  }
  if (mode & 0o077) chmodSync(home, 0o700);
}

function restrictByAccessList(home: string): void {
  try {
    const owner = foreignOwner(home);
    if (owner) throw new Error(`it belongs to another account (${owner}), or its disk keeps no permissions`);
    makePrivate(home);
  } catch (error) {
    if (error instanceof MeshError) throw error;
    throw new MeshError("state_exposed", `${home} cannot be made private: ${messageOf(error)}.`, {
      suggestion: "Set MESH_HOME to a folder that you own, on an NTFS disk.",
    });
  }
}

/** Call with the lock held. */
export function markFormat(home: string): void {
  if (!statSync(formatPath(home), { throwIfNoEntry: false })) replaceJson(formatPath(home), { format: STATE_FORMAT });
}

function formatPath(home: string): string {
  return join(home, "format.json");
}

export function subfolder(home: string, name: string): string {
  requireLock(home);
  const path = join(home, name);
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return path;
}

/** Several times what the lock, `daemon.json` and the first lines of the log take. */
const RESERVE_BYTES = 64 * 1024;

/**
 * Reserves a little disk space, and frees it when the daemon starts on a full disk. The daemon may be the only way to
 * log in and clear that disk.
 */
function keepReserve(home: string): void {
  const path = join(home, "reserve");
  try {
    const { bavail, bsize } = statfsSync(home);
    if (bavail * bsize < RESERVE_BYTES) rmSync(path, { force: true });
    // Random, since a file system that compresses would reserve nothing for zeros.
    else if (bavail * bsize > 3 * RESERVE_BYTES && !existsSync(path))
      writeFileSync(path, randomBytes(RESERVE_BYTES), { mode: 0o600 });
  } catch {
    // If the folder cannot be written at all, taking the lock says so.
  }
}

/** Tells clients where the daemon is, until it is stopped. Calls `onLost` if the state folder is deleted or moved. */
export function publishAddress(home: string, address: DaemonAddress, onLost: () => void): { stop(): void } {
  const path = join(home, DAEMON_FILE);
  replaceJson(path, { ...address, version: VERSION }, { durable: false });
  const check = setInterval(() => {
    if (hasLostLock(home)) onLost();
  }, TIMEOUTS.lockCheck);
  return {
    stop() {
      clearInterval(check);
      if (!hasLostLock(home)) attempt(() => rmSync(path, { force: true }));
    },
  };
}
