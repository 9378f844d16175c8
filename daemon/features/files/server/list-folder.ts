/** A folder's entries in order of name, a page at a time. */
import type { Dir, Dirent } from "node:fs";
import { lstat, opendir, readlink, stat } from "node:fs/promises";
import { join } from "node:path";
import { ignore } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { matcher } from "../../../base/patterns.js";
import { onDisk, onEntry, onTarget, type DiskUser } from "../../../platform/disk.js";
import { FILE_PAGE_BYTES, type FileEntry, type Listing } from "../api.js";

/** More than fit in a page. */
const PAGE_NAMES = 256;
/** The system lists a folder unsorted, so a large one is read once and its sorted names are cached for later pages. */
const CACHE = { fromEntries: 4096, names: 200_000, folders: 4, ms: 10_000 };
const BATCH = 1024;
const MOUNT_POINT_MS = 2000;

interface Query {
  after?: string;
  match?: string;
}

interface Scan {
  /** In order, from the first that has not been sent. */
  ahead: Dirent[];
  /** Includes the entries that did not fit in `ahead`. */
  remaining: number;
  total: number;
}

export class Lister {
  readonly #cache = new Map<string, { scan: Scan; expiry: NodeJS.Timeout }>();
  #wideScans = 0;

  async list(path: string, { after = "", match }: Query, caller: DiskUser): Promise<Listing> {
    if (!(await onTarget(path, (safe) => stat(safe), { caller })).isDirectory())
      throw new MeshError("invalid_argument", `${path} is not a folder.`, {
        suggestion: "Read it, or list its folder.",
      });
    const keyOf = (last: string): string => JSON.stringify([caller.owner, path, match, last]);
    const scan = this.#take(keyOf(after)) ?? (await this.#scan(path, { after, match }, caller));
    const entries = await describePage(path, scan.ahead.slice(0, PAGE_NAMES), caller);
    scan.ahead.splice(0, entries.length);
    scan.remaining -= entries.length;
    const nextAfter = scan.remaining > 0 ? (entries.at(-1)?.name ?? null) : null;
    if (nextAfter !== null && scan.total >= CACHE.fromEntries && scan.ahead.length > 0)
      this.#keep(keyOf(nextAfter), scan);
    return { path, entries, total: scan.total, truncated: nextAfter !== null, nextAfter };
  }

  async #scan(path: string, query: Query, caller: DiskUser): Promise<Scan> {
    // Most listings end at their first page.
    if (!query.after || this.#wideScans >= CACHE.folders) return scanFolder(path, query, PAGE_NAMES, caller);
    this.#wideScans++;
    return scanFolder(path, query, CACHE.names, caller).finally(() => this.#wideScans--);
  }

  #take(key: string): Scan | undefined {
    const kept = this.#cache.get(key);
    clearTimeout(kept?.expiry);
    this.#cache.delete(key);
    return kept?.scan;
  }

  #keep(key: string, scan: Scan): void {
    this.#take(key);
    const [oldest] = this.#cache.keys();
    if (oldest !== undefined && this.#cache.size >= CACHE.folders) this.#take(oldest);
    this.#cache.set(key, { scan, expiry: setTimeout(() => this.#take(key), CACHE.ms).unref() });
  }
}

/** Keeps the first `room` names after `after`. */
async function scanFolder(path: string, { after = "", match }: Query, room: number, caller: DiskUser): Promise<Scan> {
  const fits = match === undefined ? () => true : matcher([`/${match}`]);
  const earliest = (entries: Dirent[]): Dirent[] => entries.sort((a, b) => (a.name < b.name ? -1 : 1)).slice(0, room);
  const scan: Scan = { ahead: [], remaining: 0, total: 0 };
  const folder = await onTarget(path, (safe) => opendir(safe, { bufferSize: BATCH }), {
    caller,
    discard: (late) => late.close(),
  });
  try {
    for (;;) {
      const batch = await onDisk(path, () => readBatch(folder), { caller });
      if (batch.length === 0) break;
      caller.signal.throwIfAborted();
      scan.total += batch.length;
      const wanted = batch.filter(({ name }) => name > after && (name === match || fits(name, false)));
      scan.remaining += wanted.length;
      scan.ahead.push(...wanted);
      if (scan.ahead.length >= 2 * room) scan.ahead = earliest(scan.ahead);
    }
  } finally {
    // Not waited for, since it follows a read that may never end.
    folder.close().catch(ignore);
  }
  return { ...scan, ahead: earliest(scan.ahead) };
}

async function readBatch(folder: Dir): Promise<Dirent[]> {
  const batch: Dirent[] = [];
  while (batch.length < BATCH) {
    const entry = await folder.read();
    if (!entry) break;
    batch.push(entry);
  }
  return batch;
}

async function describePage(folder: string, candidates: Dirent[], caller: DiskUser): Promise<FileEntry[]> {
  const entries: FileEntry[] = [];
  let bytes = 0;
  for (const candidate of candidates) {
    caller.signal.throwIfAborted();
    const entry = await describe(folder, candidate, caller);
    bytes += Buffer.byteLength(JSON.stringify(entry)) + 1;
    if (bytes > FILE_PAGE_BYTES && entries.length > 0) break;
    entries.push(entry);
  }
  return entries;
}

function typeOf(entry: Dirent): FileEntry["type"] {
  if (entry.isFile()) return "file";
  if (entry.isDirectory()) return "directory";
  return entry.isSymbolicLink() ? "symlink" : "other";
}

async function describe(folder: string, entry: Dirent, caller: DiskUser): Promise<FileEntry> {
  const { name } = entry;
  const path = join(folder, name);
  const type = typeOf(entry);
  // A folder may be where a dead share is mounted.
  const options = { caller, deadlineMs: type === "directory" ? MOUNT_POINT_MS : undefined };
  try {
    const { size, mode, mtime } = await onEntry(path, (safe) => lstat(safe), options);
    const link = type === "symlink" && { target: await onEntry(path, (safe) => readlink(safe), options) };
    return { name, type, size, mode: (mode & 0o7777).toString(8), modifiedAt: mtime.toISOString(), ...link };
  } catch (error) {
    if (error instanceof MeshError && type !== "directory") throw error;
    // One entry that has vanished or is out of reach must not hide the rest.
    return { name, type, size: null, mode: null, modifiedAt: null };
  }
}
