/** A file on its way in. It takes its name only when whole and verified, by a rename. */
import {
  closeSync,
  constants,
  fchmodSync,
  fsync,
  futimesSync,
  linkSync,
  lstatSync,
  openSync,
  renameSync,
  rmSync,
  writeSync,
} from "node:fs";
import { open, type FileHandle } from "node:fs/promises";
import { promisify } from "node:util";
import { errnoOf, MeshError } from "../../api/errors.js";
import { attempt } from "../../state/notes.js";
import { Checksum } from "./checksum.js";
import { CHUNK_BYTES, hashRange, READ_FLAGS } from "./content.js";
import { borrowPartialPath, partialPath } from "./partials.js";
import { raw, shown, type FileEntry } from "./protocol.js";

/** Each write wakes a thread and then this one, so they are few and large. */
const BATCH_BYTES = 4 * CHUNK_BYTES;
/** On a link that takes longer over a batch, each chunk is written as it comes, so that a cut loses little. */
const BATCH_MS = 50;

export interface Placing {
  hashKey: string;
  overwrite: boolean;
  /** Synced before it counts as stored, because the source is about to be deleted. */
  durable: boolean;
}

function mismatch(path: string): MeshError {
  return new MeshError("file_changed", `${shown(path)} did not arrive as it was sent, and was not kept.`);
}

/** Makes `partial` with `create`, which must refuse to follow or replace anything there. */
export function createFresh<T>(partial: Buffer, create: () => T): T {
  try {
    return create();
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") throw error;
    rmSync(partial);
    return create();
  }
}

/** Returns a promise only when it has to wait for the disk. */
export function storeSmall(
  path: string,
  entry: FileEntry,
  pieces: Buffer[],
  hash: string,
  placing: Placing,
): Promise<void> | undefined {
  const bytes = pieces.length === 1 && pieces[0] ? pieces[0] : Buffer.concat(pieces);
  if (bytes.length !== entry.size || new Checksum(placing.hashKey).update(bytes).digest() !== hash)
    throw mismatch(path);
  const { partial, giveBack } = borrowPartialPath(path);
  let fd: number | undefined;
  const close = (): void => {
    const open = fd;
    fd = undefined;
    if (open !== undefined) closeSync(open);
  };
  const keep = (): undefined => {
    close();
    place(partial, path, placing.overwrite);
    giveBack();
  };
  const drop = (error: unknown): never => {
    attempt(close);
    attempt(() => rmSync(partial, { force: true }));
    giveBack();
    throw error;
  };
  try {
    fd = createFresh(partial, () => openSync(partial, "wx", 0o600));
    for (let at = 0; at < bytes.length;) at += writeSync(fd, bytes, at);
    stamp(fd, entry);
    return placing.durable ? promisify(fsync)(fd).then(keep).catch(drop) : keep();
  } catch (error) {
    return drop(error);
  }
}

/** Throws unless the file that is already at `path` is the sender's, byte for byte. It is then synced. */
export async function confirmSame(
  path: string,
  { size, isSparse }: FileEntry,
  hash: string,
  { hashKey }: Placing,
  signal: AbortSignal,
): Promise<void> {
  // Windows syncs only a file that is open for writing.
  const file = await open(raw(path), process.platform === "win32" ? "r+" : READ_FLAGS);
  try {
    const ours = new Checksum(hashKey);
    await hashRange(file, 0, size, isSparse, ours, signal);
    const stat = await file.stat();
    if (ours.digest() !== hash || stat.size !== size) throw alreadyThere(path);
    // Should this be the source itself, reached through a mount, the sender now sees it changed and keeps it.
    await file.chmod(stat.mode);
    await file.sync();
  } finally {
    await file.close();
  }
}

export function alreadyThere(path: string): MeshError {
  return new MeshError("file_exists", `${shown(path)} already exists.`);
}

export class LargeFile {
  #batch: Buffer[] = [];
  #batchStart: number;
  #flushedAt = performance.now();
  #writing = Promise.resolve();

  private constructor(
    private readonly file: FileHandle,
    private readonly path: string,
    private readonly entry: FileEntry,
    private position: number,
    private readonly hash: Checksum,
    private readonly signal: AbortSignal,
  ) {
    this.#batchStart = position;
  }

  static async open(
    path: string,
    entry: FileEntry,
    offset: number,
    hash: Checksum,
    signal: AbortSignal,
  ): Promise<LargeFile> {
    const partial = raw(partialPath(path));
    if (offset === 0) closeSync(createFresh(partial, () => openSync(partial, "wx", 0o600)));
    const file = await open(partial, constants.O_RDWR | (constants.O_NOFOLLOW ?? 0));
    const large = new LargeFile(file, path, entry, offset, hash, signal);
    try {
      // Cutting an empty file to nothing would make ext4 flush all of it at the close.
      if (offset > 0) await file.truncate(offset);
      if (!entry.isSparse) await hashRange(file, 0, offset, false, hash, signal);
      return large;
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  /** Returns a promise when the caller should wait for the disk. */
  write(bytes: Buffer): Promise<void> | undefined {
    if (!this.entry.isSparse) this.hash.update(bytes);
    this.#batch.push(bytes);
    this.position += bytes.length;
    const enough = performance.now() - this.#flushedAt > BATCH_MS ? CHUNK_BYTES : BATCH_BYTES;
    return this.position - this.#batchStart >= enough || this.#batch.length > 512 ? this.#flush() : undefined;
  }

  async seek(offset: number): Promise<void> {
    if (offset === this.position) return;
    await this.#flush();
    this.position = this.#batchStart = offset;
  }

  async finish(hash: string, { overwrite, durable }: Placing): Promise<void> {
    const { file, entry, path } = this;
    await this.#flush();
    await this.#writing;
    if (entry.isSparse) {
      await file.truncate(entry.size);
      await hashRange(file, 0, entry.size, true, this.hash, this.signal);
    }
    if (this.hash.digest() !== hash || (await file.stat()).size !== entry.size) throw mismatch(path);
    stamp(file.fd, entry);
    if (durable) await file.sync();
    await file.close();
    place(raw(partialPath(path)), path, overwrite);
  }

  async close(): Promise<void> {
    await this.#writing.catch(() => {});
    await this.file.close();
  }

  /** One write is on its way while the next is gathered. */
  async #flush(): Promise<void> {
    const [batch, start, end] = [this.#batch, this.#batchStart, this.position];
    [this.#batch, this.#batchStart] = [[], end];
    await this.#writing;
    this.#flushedAt = performance.now();
    this.#writing = (async (): Promise<void> => {
      // A full disk first shows as a short write; trying the rest gets the reason.
      for (let at = start; at < end;) {
        at += (await this.file.writev(at === start ? batch : [Buffer.concat(batch).subarray(at - start)], at))
          .bytesWritten;
      }
    })();
    this.#writing.catch(() => {});
  }
}

/** Set-user and set-group bits are dropped: they would lend this user's rights to a peer's program. */
function stamp(fd: number, { mode, mtimeMs }: FileEntry): void {
  // Some file systems have no modes.
  attempt(() => fchmodSync(fd, mode & 0o1777));
  futimesSync(fd, Date.now() / 1000, secondsOf(mtimeMs));
}

/** Node reads a negative number as "now", but takes a date. */
export function secondsOf(mtimeMs: number): number | Date {
  return mtimeMs < 0 ? new Date(mtimeMs) : mtimeMs / 1000;
}

export function place(partial: Buffer, path: string, overwrite: boolean): void {
  if (overwrite) return renameSync(partial, raw(path));
  // Unlike a rename, a link fails if the name has been taken meanwhile.
  if (!lstatSync(partial).isSymbolicLink() && attempt(() => linkSync(partial, raw(path)))) return rmSync(partial);
  if (lstatSync(raw(path), { throwIfNoEntry: false })) throw alreadyThere(path);
  renameSync(partial, raw(path));
}
