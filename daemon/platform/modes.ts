import { constants } from "node:fs";

/**
 * The mode to give a copy on another machine. Windows has only a read-only flag, for which Node makes up 0666 or 0444:
 * that would let everyone write to the copy, and nobody enter a folder. On a folder the flag does not stop writing.
 */
export function portableMode(mode: number, platform = process.platform): number {
  if (platform !== "win32") return mode;
  return (mode & constants.S_IFMT) === constants.S_IFDIR ? constants.S_IFDIR | 0o755 : mode & ~0o022;
}
