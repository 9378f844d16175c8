import { constants } from "node:fs";
import type { FileHandle } from "node:fs/promises";
import type { Checksum } from "./checksum.js";

/** Files are read in chunks of this size, and resumed at a multiple of it. A file no larger is handled in memory. */
export const CHUNK_BYTES = 1024 * 1024;
/** What was listed as a file may have become a link or a FIFO since. */
export const READ_FLAGS = constants.O_RDONLY | (constants.O_NOFOLLOW ?? 0) | (constants.O_NONBLOCK ?? 0);
const BLOCK_BYTES = 4096;
const ZEROS = Buffer.alloc(CHUNK_BYTES);

export interface Run {
  offset: number;
  bytes: Buffer;
}

/**
 * A file's content between two offsets, added to `hash` as it is read. A sparse file's holes are left out of both,
 * and its hash covers each run's offset instead. It stops early if the file has shrunk.
 */
export async function* readRuns(
  file: FileHandle,
  from: number,
  to: number,
  isSparse: boolean,
  hash: Checksum,
  signal: AbortSignal,
): AsyncGenerator<Run> {
  const readAt = (offset: number, buffer: Buffer = Buffer.allocUnsafe(CHUNK_BYTES)): Promise<Buffer> => {
    const reading = file.read(buffer, 0, Math.max(0, Math.min(buffer.length, to - offset)), offset);
    const chunk = reading.then(({ bytesRead }) => buffer.subarray(0, bytesRead));
    // The read ahead may fail after its reader has gone.
    chunk.catch(() => {});
    return chunk;
  };
  let spare: Buffer | undefined;
  for (let offset = from, ahead = readAt(offset); offset < to; offset += CHUNK_BYTES) {
    const chunk = await ahead;
    signal.throwIfAborted();
    if (chunk.length < Math.min(CHUNK_BYTES, to - offset)) return;
    if (offset + CHUNK_BYTES < to) ahead = readAt(offset + CHUNK_BYTES, spare);
    const runs = isSparse ? filledRuns(chunk, offset) : [{ offset, bytes: chunk }];
    spare = runs.length === 0 ? chunk : undefined;
    for (const run of runs) {
      if (isSparse) hash.update(Buffer.from(`${run.offset}+${run.bytes.length}:`));
      hash.update(run.bytes);
      yield run;
    }
  }
}

export async function hashRange(...range: Parameters<typeof readRuns>): Promise<void> {
  const runs = readRuns(...range);
  while (!(await runs.next()).done);
}

function filledRuns(chunk: Buffer, offset: number): Run[] {
  const isHole = (from: number, to: number): boolean => chunk.compare(ZEROS, 0, to - from, from, to) === 0;
  if (isHole(0, chunk.length)) return [];
  const runs: Run[] = [];
  for (let at = 0, start = 0; start < chunk.length; at += BLOCK_BYTES) {
    if (at < chunk.length && !isHole(at, Math.min(at + BLOCK_BYTES, chunk.length))) continue;
    if (at > start) runs.push({ offset: offset + start, bytes: chunk.subarray(start, at) });
    start = at + BLOCK_BYTES;
  }
  return runs;
}
