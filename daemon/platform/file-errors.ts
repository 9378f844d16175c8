import type { BigIntStats, Stats } from "node:fs";
import { errnoOf, MeshError, messageOf, type ErrorCode } from "../base/errors.js";

export function requireRegular(stats: Stats | BigIntStats, path: string): void {
  if (stats.isFile()) return;
  if (stats.isDirectory())
    throw new MeshError("not_a_file", `${path} is a folder.`, { suggestion: "List it, or give a file inside it." });
  const kind = stats.isFIFO() ? "a FIFO" : stats.isSocket() ? "a socket" : "a device";
  throw new MeshError("not_a_file", `${path} is ${kind}, not a regular file.`);
}

/** What each failure of a system call means, as the rest of a sentence that starts with the path. */
const FAILURES: Partial<Record<string, [code: ErrorCode, rest: string]>> = {
  ENOENT: ["file_not_found", " does not exist"],
  ENOTDIR: ["file_not_found", " does not exist: part of its path is not a folder"],
  EACCES: ["permission_denied", ": permission denied"],
  EPERM: ["permission_denied", ": permission denied"],
  EBUSY: ["io_failed", " is in use"],
  EROFS: ["permission_denied", " is on a read-only file system"],
  ENOSPC: ["disk_full", " could not be written: no space is left on the disk"],
  EDQUOT: ["disk_full", " could not be written: no space is left on the disk"],
  EEXIST: ["file_exists", " already exists"],
  EISDIR: ["not_a_file", " is a folder"],
  ELOOP: ["invalid_argument", " is a loop of symbolic links"],
  ENAMETOOLONG: ["invalid_argument", " is a name that the file system cannot hold"],
  EILSEQ: ["invalid_argument", " is a name that the file system cannot hold"],
};

export function fileError(error: unknown, path: string): MeshError {
  if (error instanceof MeshError) return error;
  const [code, rest] = FAILURES[errnoOf(error) ?? ""] ?? ["io_failed", `: ${messageOf(error)}`];
  const details = errnoOf(error) === "ENOENT" ? { path } : undefined;
  return new MeshError(code, `${path}${rest}.`, { details, suggestion: adviceFor(error) });
}

/** For a refusal that the file's own permissions would not explain. */
export function adviceFor(error: unknown, platform = process.platform): string | undefined {
  const errno = errnoOf(error);
  if (platform === "win32" && (errno === "EPERM" || errno === "EBUSY"))
    return "Close any program there that has it open, and check that it is not read-only.";
  // A mode or an ACL refuses with EACCES, and the privacy settings with EPERM.
  if (platform !== "darwin" || errno !== "EPERM") return undefined;
  return (
    "macOS guards Documents, Desktop, Downloads and other disks. In System Settings > Privacy & Security > Full Disk " +
    `Access there, allow ${process.execPath}, or the terminal that started mesh. Then restart mesh.`
  );
}
