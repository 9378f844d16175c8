import { nextExtent } from "../../../platform/holes.js";
import type { Checksum } from "./checksum.js";
import { constants, readSync } from "./disk.js";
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
  hash: Checksum | undefined,
  bufferFor: (length: number) => Buffer = (length) => Buffer.allocUnsafeSlow(length),
): Generator<Run, void> {
  let spare: Buffer | undefined;
  for (const [offset, length] of chunksOf(isSparse ? dataRanges(fd, from, to) : [[from, to]])) {
    throwIfStopped();
    const chunk = spare?.length === length ? spare : bufferFor(length);
    if (readSync(fd, chunk, 0, length, offset) < length) return;
    const runs = isSparse ? filledRuns(chunk, offset) : [{ offset, bytes: chunk }];
    spare = runs.length === 0 ? chunk : undefined;
    for (const run of runs) {
      if (isSparse) hash?.update(Buffer.from(`${run.offset}+${run.bytes.length}:`));
      hash?.update(run.bytes);
      yield run;
    }
  }
}

type Range = [start: number, end: number];

/** Cuts ranges at the chunks' borders, and gives each piece's offset and length. */
function* chunksOf(ranges: Iterable<Range>): Generator<[offset: number, length: number], void> {
  for (const [start, end] of ranges) {
    for (let at = start, next; at < end; at = next) {
      next = Math.min(end, at - (at % CHUNK_BYTES) + CHUNK_BYTES);
      yield [at, next - at];
    }
  }
}

/** Whole blocks with a hole between each range and the next, so the runs are the same however a disk stores the file. */
function* dataRanges(fd: number, from: number, to: number): Generator<Range, void> {
  let start = from;
  let end = from;
  for (let extent; end < to && (extent = nextExtent(fd, end)) && extent[0] < to;) {
    const first = extent[0] - (extent[0] % BLOCK_BYTES);
    if (first > end) {
      yield [start, end];
      start = first;
    }
    end = Math.min(to, Math.ceil(extent[1] / BLOCK_BYTES) * BLOCK_BYTES);
  }
  yield [start, end];
}

/** For a chunk that is not kept. Each call returns the same memory. */
export function scratchBuffer(length: number): Buffer {
  scratch ??= Buffer.allocUnsafeSlow(CHUNK_BYTES);
  return scratch.subarray(0, length);
}

/** Adds a file's first `length` bytes to `hash`. */
export function hashStart(fd: number, length: number, isSparse: boolean, hash: Checksum): Checksum {
  const runs = readRuns(fd, 0, length, isSparse, hash, scratchBuffer);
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
