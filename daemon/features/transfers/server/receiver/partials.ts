import { createHash } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { lstat, readdir, rm, stat, unlink } from "node:fs/promises";
import { dirname, join, sep } from "node:path";
import { ignore } from "../../../../base/async.js";
import { errnoOf } from "../../../../base/errors.js";
import { confined, type SystemPath } from "../../../../platform/confinement.js";
import { attempt, readNote } from "../../../../state/notes.js";
import { replaceJson } from "../../../../state/replace.js";
import type { FileEntry } from "../../messages.js";
import { PARTIAL_PREFIX, raw } from "../../protocol.js";
import { CHUNK_BYTES } from "../content.js";
import { lstatSync } from "../disk.js";
import { borrowName } from "../shared.js";

const STALE_MS = 86_400_000;

interface Note {
  partial: string;
  size: number;
  mtimeMs: number;
}

/** What a transfer's destination was found to be. */
export interface Place {
  path: string;
  /** The sources go inside it. */
  isFolder: boolean;
  /** Present when `path` is a link: where it leads, or null when that is nowhere. */
  target?: string | null;
}

/** The temporary name of a large file, in its destination folder. */
export function partialPath(path: string): string {
  return dirname(path) + sep + PARTIAL_PREFIX + keyOf(path.slice(path.lastIndexOf(sep) + 1));
}

/**
 * For a small file or a link, which is never resumed: a temporary name that nothing else in this daemon is using.
 * A file gets the same name again where possible, which replaces what a crash left.
 */
export function borrowPartialPath(path: string): { partial: Buffer; release: () => void } {
  const start = path.lastIndexOf(sep) + 1;
  const [one, two] = quickKeyOf(path.slice(start));
  const { name, release } = borrowName(one);
  return { partial: raw(`${path.slice(0, start)}${PARTIAL_PREFIX}${name}-${two}`), release };
}

function keyOf(path: string): string {
  return createHash("sha256").update(path).digest("hex").slice(0, 24);
}

/** Two 32-bit multiplicative hashes. Over thousands of small files, SHA-256 would cost as much as their writes do. */
function quickKeyOf(name: string): [number, number] {
  let one = 0x811c9dc5;
  let two = 0;
  for (let at = 0; at < name.length; at++) {
    one = Math.imul(one ^ name.charCodeAt(at), 0x01000193);
    two = Math.imul(two + name.charCodeAt(at), 0x9e3779b1) ^ (two >>> 15);
  }
  return [one >>> 0, two >>> 0];
}

/** Records each large unfinished file, so that it can be resumed, or removed if it never is. */
export class Partials {
  constructor(private readonly folder: string) {}

  /** How much of this version of the file is already here. */
  resumableBytes(path: string, { size, mtimeMs }: FileEntry): number {
    const note = readNote<Note>(this.#notePath(path));
    if (note?.size !== size || note.mtimeMs !== mtimeMs) return 0;
    const stat = lstatSync(raw(note.partial), { throwIfNoEntry: false });
    // One with a second name was already placed when a crash came, and writing in it would change that file.
    return stat?.isFile() && stat.nlink < 2 ? Math.floor(Math.min(stat.size, size) / CHUNK_BYTES) * CHUNK_BYTES : 0;
  }

  noteFile(path: string, { size, mtimeMs }: FileEntry): void {
    attempt(() => this.#write(path, { partial: partialPath(path), size, mtimeMs } satisfies Note));
  }

  /** Throws when it cannot be stored. */
  pin(transfer: string, place: Place): void {
    this.#write(`\0${transfer}`, place);
  }

  pinned(transfer: string): Place | undefined {
    return readNote<Place>(this.#notePath(`\0${transfer}`));
  }

  /**
   * A tree that is copied to a new name makes that folder, and a second try would then put the tree inside it. So the
   * folder is noted until the tree is complete, and after that for a retry by the same transfer.
   */
  noteTree(path: string, source: string, finishedBy?: string): void {
    attempt(() => this.#write(`${path}\0${source}`, { finishedBy }));
  }

  isUnfinishedTree(path: string, source: string, transferId: string): boolean {
    const note = readNote<{ finishedBy?: string }>(this.#notePath(`${path}\0${source}`));
    return note !== undefined && (note.finishedBy ?? transferId) === transferId;
  }

  /** A folder is noted until its mode is set. Otherwise a retry that may not overwrite would leave the mode as it is. */
  noteFolder(path: string): void {
    attempt(() => this.#write(`${path}${sep}`, {}));
  }

  isUnfinishedFolder(path: string): boolean {
    return existsSync(this.#notePath(`${path}${sep}`));
  }

  finishFolder(path: string): void {
    attempt(() => rmSync(this.#notePath(`${path}${sep}`)));
  }

  forgetFile(path: string): void {
    attempt(() => rmSync(this.#notePath(path)));
  }

  async forgetOld(): Promise<void> {
    for (const name of await readdir(this.folder)) await forgetIfOld(join(this.folder, name)).catch(ignore);
  }

  #write(path: string, note: object): void {
    replaceJson(this.#notePath(path), note, { durable: false });
  }

  #notePath(path: string): string {
    return join(this.folder, keyOf(path));
  }
}

async function forgetIfOld(notePath: string): Promise<void> {
  const partial = readNote<Partial<Note>>(notePath)?.partial;
  const found = partial && (await inPlace(partial, (path) => lstat(path)).catch(unlessMissing));
  if (Date.now() - (found || (await stat(notePath))).mtimeMs < STALE_MS) return;
  if (found) await inPlace(partial, unlink);
  await rm(notePath);
}

/** Its folder was a real path when it was noted. A guest may since have put a link there, which is not followed. */
function inPlace<T>(partial: string, use: (path: SystemPath) => Promise<T>): Promise<T> {
  return confined(raw(dirname(partial)), "entry", raw(partial), use);
}

function unlessMissing(error: unknown): undefined {
  if (errnoOf(error) !== "ENOENT") throw error;
}
