/** Reads a job's files. A read that fails is never taken for a file that is absent. */
import { closeSync, constants, fstatSync, openSync, readdirSync, readFileSync } from "node:fs";
import type { z } from "zod";
import { errnoOf, MeshError, messageOf } from "../../../base/errors.js";
import { isShortage } from "../../../platform/processes.js";

/** Above the longest record, whose command may be all escapes. */
const MAX_FILE_BYTES = 2 * 1024 * 1024;

export function isAbsent(error: unknown): boolean {
  return errnoOf(error) === "ENOENT" || errnoOf(error) === "ENOTDIR";
}

export function unreadable(error: unknown): MeshError {
  const suggestion = isShortage(error)
    ? "The daemon there is short of file descriptors or memory. Its jobs go on; try again when it has less to do."
    : "Check the jobs folder in that machine's state folder.";
  return new MeshError("io_failed", `That machine cannot read its jobs: ${messageOf(error)}.`, { suggestion });
}

/** Empty for a folder that has been deleted. */
export function listNames(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (isAbsent(error)) return [];
    throw unreadable(error);
  }
}

/** Throws when the failure says nothing about the file itself. */
export function readJobFile<Content extends object>(
  path: string,
  schema: z.ZodType<Content>,
): Content | "absent" | "damaged" {
  let fd: number | undefined;
  try {
    // A pipe in the file's place must not hold the daemon's thread.
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stat = fstatSync(fd);
    if (!stat.isFile() || stat.size > MAX_FILE_BYTES) return "damaged";
    return schema.safeParse(JSON.parse(readFileSync(fd, "utf8"))).data ?? "damaged";
  } catch (error) {
    if (isShortage(error)) throw unreadable(error);
    return isAbsent(error) ? "absent" : "damaged";
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
