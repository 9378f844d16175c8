import { createHash } from "node:crypto";
import { existsSync, lstatSync, readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { MeshError } from "../../api/errors.js";
import { subfolder } from "../../state/folder.js";
import { attempt, readNote } from "../../state/notes.js";
import { replaceJson } from "../../state/replace.js";
import { CHUNK_BYTES } from "./content.js";
import { PARTIAL_PREFIX, raw, shown, type FileEntry } from "./protocol.js";

const STALE_MS = 86_400_000;

interface Note {
  partial: string;
  size: number;
  mtimeMs: number;
}

/** Where a file waits, beside its name, until it is whole. */
export function partialPath(path: string): string {
  return dirname(path) + sep + PARTIAL_PREFIX + keyOf(path.slice(path.lastIndexOf(sep) + 1));
}

/** Small files wait only for a sync, and are never resumed. */
const smallPartials = new Set<string>();

/** A partial's name that nothing else in this daemon is using. It repeats where it can, to replace what a crash left. */
export function borrowPartialPath(path: string): { partial: Buffer; giveBack: () => void } {
  let name = path.slice(0, path.lastIndexOf(sep) + 1) + PARTIAL_PREFIX + quickKeyOf(path);
  while (smallPartials.has(name)) name += "-";
  smallPartials.add(name);
  return { partial: raw(name), giveBack: () => void smallPartials.delete(name) };
}

function keyOf(path: string): string {
  return createHash("sha256").update(path).digest("hex").slice(0, 24);
}

/** Two 32-bit multiplicative hashes. Over thousands of small files, SHA-256 would cost as much as their writes do. */
function quickKeyOf(path: string): string {
  let [one, two] = [0x811c9dc5, 0];
  for (let at = path.lastIndexOf(sep) + 1; at < path.length; at++) {
    one = Math.imul(one ^ path.charCodeAt(at), 0x01000193);
    two = Math.imul(two + path.charCodeAt(at), 0x9e3779b1) ^ (two >>> 15);
  }
  return `${one >>> 0}-${two >>> 0}`;
}

/** A note of each large unfinished file, so that it can be resumed, or found and removed when it never is. */
export class Partials {
  readonly #folder: string;
  readonly #writers = new Map<string, { stop: (reason: MeshError) => void; stopped: Promise<void> }>();

  constructor(home: string) {
    this.#folder = subfolder(home, "partials");
  }

  /** How much of this very version of the file is already here. */
  resumableBytes(path: string, { size, mtimeMs }: FileEntry): number {
    const note = readNote<Note>(this.#notePath(path));
    const stat =
      note?.size === size && note.mtimeMs === mtimeMs
        ? lstatSync(raw(note.partial), { throwIfNoEntry: false })
        : undefined;
    return stat?.isFile() ? Math.floor(Math.min(stat.size, size) / CHUNK_BYTES) * CHUNK_BYTES : 0;
  }

  /** The newest writer wins, since the older is usually this same transfer on a link that has died unnoticed. */
  async claim(path: string, { size, mtimeMs }: FileEntry, stop: (reason: MeshError) => void): Promise<() => void> {
    for (let earlier; (earlier = this.#writers.get(path)); await earlier.stopped) {
      earlier.stop(new MeshError("file_changed", `Another transfer began to write ${shown(path)}.`));
    }
    let release = (): void => {};
    const stopped = new Promise<void>((resolve) => (release = resolve));
    this.#writers.set(path, { stop, stopped });
    attempt(() =>
      replaceJson(this.#notePath(path), { partial: partialPath(path), size, mtimeMs } satisfies Note, {
        durable: false,
      }),
    );
    return () => {
      this.#writers.delete(path);
      release();
    };
  }

  /**
   * A tree that is copied to a new name makes that folder, and a second try would then put the tree inside it. So the
   * folder is noted until the tree is complete, and after that for a retry by the same transfer.
   */
  noteTree(path: string, source: string, finishedBy?: string): void {
    attempt(() => replaceJson(this.#notePath(`${path}\0${source}`), { finishedBy }, { durable: false }));
  }

  isUnfinishedTree(path: string, source: string, transferId: string): boolean {
    const note = readNote<{ finishedBy?: string }>(this.#notePath(`${path}\0${source}`));
    return note !== undefined && (note.finishedBy ?? transferId) === transferId;
  }

  /** A folder is noted until it has its own mode, which a second try that may replace nothing would not give it. */
  noteFolder(path: string): void {
    attempt(() => replaceJson(this.#notePath(`${path}${sep}`), {}, { durable: false }));
  }

  isUnfinishedFolder(path: string): boolean {
    return existsSync(this.#notePath(`${path}${sep}`));
  }

  finishFolder(path: string): void {
    attempt(() => rmSync(this.#notePath(`${path}${sep}`)));
  }

  discard(path: string): void {
    for (const file of [raw(partialPath(path)), this.#notePath(path)]) attempt(() => rmSync(file, { force: true }));
  }

  forgetOld(): void {
    for (const notePath of readdirSync(this.#folder).map((name) => join(this.#folder, name))) {
      const partial = readNote<Note>(notePath)?.partial;
      attempt(() => {
        const stat = partial === undefined ? undefined : lstatSync(raw(partial), { throwIfNoEntry: false });
        if (Date.now() - (stat ?? statSync(notePath)).mtimeMs < STALE_MS) return;
        if (stat && partial) rmSync(raw(partial));
        rmSync(notePath);
      });
    }
  }

  #notePath(path: string): string {
    return join(this.#folder, keyOf(path));
  }
}
