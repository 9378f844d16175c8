import { constants, readSync } from "node:fs";
import type { Checksum } from "./checksum.js";
import { throwIfStopped } from "./shared.js";

/** Files are read in chunks of this size, and resumed at a multiple of it. A file no larger is handled in memory. */
export const CHUNK_BYTES = 1024 * 1024;
/** What was listed as a file may have become a link or a FIFO since. */
export const READ_FLAGS = constants.O_RDONLY | (constants.O_NOFOLLOW ?? 0) | (constants.O_NONBLOCK ?? 0);
const BLOCK_BYTES = 4096;
const ZEROS = Buffer.alloc(CHUNK_BYTES);
let scratch: Buffer | undefined;

export interface Run {
  offset: number;
  bytes: Buffer;
}

/**
 * A file's content between two offsets, added to `hash` as it is read. A sparse file's holes are left out of both,
 * and its hash covers each run's offset instead. It stops early if the file has shrunk.
 */
export function* readRuns(
  fd: number,
  from: number,
  to: number,
  isSparse: boolean,
  hash: Checksum,
  bufferFor: (length: number) => Buffer = (length) => Buffer.allocUnsafeSlow(length),
): Generator<Run, void> {
  let spare: Buffer | undefined;
  for (let offset = from; offset < to; offset += CHUNK_BYTES) {
    throwIfStopped();
    const length = Math.min(CHUNK_BYTES, to - offset);
    const chunk = spare?.length === length ? spare : bufferFor(length);
    if (readSync(fd, chunk, 0, length, offset) < length) return;
    const runs = isSparse ? filledRuns(chunk, offset) : [{ offset, bytes: chunk }];
    spare = runs.length === 0 ? chunk : undefined;
    for (const run of runs) {
      if (isSparse) hash.update(Buffer.from(`${run.offset}+${run.bytes.length}:`));
      hash.update(run.bytes);
      yield run;
    }
  }
}

/** Adds a file's first `length` bytes to `hash`. */
export function hashStart(fd: number, length: number, isSparse: boolean, hash: Checksum): Checksum {
  const buffer = scratch ?? Buffer.allocUnsafeSlow(CHUNK_BYTES);
  scratch = buffer;
  const runs = readRuns(fd, 0, length, isSparse, hash, (size) => buffer.subarray(0, size));
  while (!runs.next().done);
  return hash;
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
