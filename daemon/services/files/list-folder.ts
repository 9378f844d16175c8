/** One page of a folder, in order of name, without holding all of its names. */
import type { Dirent } from "node:fs";
import { lstat, opendir, readlink, stat } from "node:fs/promises";
import { join } from "node:path";
import { MeshError } from "../../api/errors.js";
import { FILE_PAGE_BYTES, type FileEntry, type Listing } from "../../api/routes/files.js";

/** More than fit in a page. */
const CANDIDATES = 256;

export async function listFolder(path: string, after: string, signal: AbortSignal): Promise<Listing> {
  if (!(await stat(path)).isDirectory())
    throw new MeshError("invalid_argument", `${path} is not a folder.`, { suggestion: "Read it, or list its folder." });
  let first: Dirent[] = [];
  let [total, remaining] = [0, 0];
  for await (const entry of await opendir(path, { bufferSize: CANDIDATES })) {
    signal.throwIfAborted();
    total++;
    if (entry.name <= after) continue;
    remaining++;
    if (first.push(entry) === 2 * CANDIDATES) first = earliest(first);
  }

  const entries: FileEntry[] = [];
  let bytes = 0;
  for (const candidate of earliest(first)) {
    const entry = await describe(path, candidate);
    bytes += Buffer.byteLength(JSON.stringify(entry)) + 1;
    if (bytes > FILE_PAGE_BYTES && entries.length > 0) break;
    entries.push(entry);
  }
  const truncated = entries.length < remaining;
  return { path, entries, total, truncated, nextAfter: truncated ? (entries.at(-1)?.name ?? null) : null };
}

function earliest(entries: Dirent[]): Dirent[] {
  return entries.sort((a, b) => (a.name < b.name ? -1 : 1)).slice(0, CANDIDATES);
}

async function describe(folder: string, entry: Dirent): Promise<FileEntry> {
  const { name } = entry;
  const path = join(folder, name);
  const type = entry.isFile()
    ? "file"
    : entry.isDirectory()
      ? "directory"
      : entry.isSymbolicLink()
        ? "symlink"
        : "other";
  try {
    const { size, mode, mtime } = await lstat(path);
    const link = type === "symlink" && { target: await readlink(path) };
    return { name, type, size, mode: (mode & 0o7777).toString(8), modifiedAt: mtime.toISOString(), ...link };
  } catch {
    // One entry that has vanished or is out of reach must not hide the rest.
    return { name, type, size: null, mode: null, modifiedAt: null };
  }
}
