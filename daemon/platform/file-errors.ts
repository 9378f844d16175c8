import type { Stats } from "node:fs";
import { errnoOf, MeshError, messageOf } from "../base/errors.js";

export function requireRegular(stats: Stats, path: string): void {
  if (stats.isFile()) return;
  if (stats.isDirectory())
    throw new MeshError("not_a_file", `${path} is a folder.`, { suggestion: "List it, or give a file inside it." });
  const kind = stats.isFIFO() ? "a FIFO" : stats.isSocket() ? "a socket" : "a device";
  throw new MeshError("not_a_file", `${path} is ${kind}, not a regular file.`);
}

/** Says what a failed system call means for `path`. */
export function fileError(error: unknown, path: string): MeshError {
  if (error instanceof MeshError) return error;
  switch (errnoOf(error)) {
    case "ENOENT":
      return new MeshError("file_not_found", `${path} does not exist.`);
    case "ENOTDIR":
      return new MeshError("file_not_found", `${path} does not exist: part of its path is not a folder.`);
    case "EACCES":
    case "EPERM":
      return new MeshError("permission_denied", `${path}: permission denied.`);
    case "EROFS":
      return new MeshError("permission_denied", `${path} is on a read-only file system.`);
    case "ENOSPC":
    case "EDQUOT":
      return new MeshError("disk_full", `${path} could not be written: no space is left on the disk.`);
    case "EEXIST":
      return new MeshError("file_exists", `${path} already exists.`);
    case "EISDIR":
      return new MeshError("not_a_file", `${path} is a folder.`);
    case "ELOOP":
      return new MeshError("invalid_argument", `${path} is a loop of symbolic links.`);
    case "ENAMETOOLONG":
    case "EILSEQ":
      return new MeshError("invalid_argument", `${path} is a name that the file system cannot hold.`);
    default:
      return new MeshError("io_failed", `${path}: ${messageOf(error)}.`);
  }
}
