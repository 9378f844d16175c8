import { chmodSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { MeshError, messageOf } from "../base/errors.js";
import { requireLock } from "./lock.js";
import { readJson } from "./read.js";
import { replaceJson } from "./replace.js";
import { keepReserve } from "./reserve.js";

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
  const { uid, mode } = statSync(home);
  // Windows has no such modes; there the folder inherits the user profile's private access list.
  if (process.platform !== "win32") {
    if (uid !== process.geteuid?.()) {
      throw new MeshError("state_exposed", `${home} belongs to another user (uid ${uid}).`, {
        suggestion: "Run mesh as that user, or set MESH_HOME to a folder that you own.",
      });
    }
    if (mode & 0o077) chmodSync(home, 0o700);
  }
  const format = readJson(formatPath(home), z.object({ format: z.int().min(1) }))?.format;
  if (format !== undefined && format > STATE_FORMAT) {
    throw new MeshError("state_too_new", `${home} has format ${format}, and this mesh reads up to ${STATE_FORMAT}.`);
  }
  keepReserve(home);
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
