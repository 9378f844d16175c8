/**
 * A log is a series of segment files, each named for the offset of its first byte. Dropping a segment, or failing
 * to write on a full disk, leaves a gap and moves no offset.
 */
import { closeSync, openSync, readdirSync, readSync, rmSync, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import { errnoOf, MeshError, messageOf } from "../../base/errors.js";
import { isShortage } from "../../platform/processes.js";

const SEGMENTS_KEPT = 16;
/** The newest output that is held in memory while the disk is full. */
export const HELD_BYTES = 64 * 1024;

export interface Segment {
  path: string;
  start: number;
  end: number;
  changedAt: number;
}

export class LogWriter {
  /** All that the program has written. */
  total = 0;
  readonly #segments: { start: number; end: number }[] = [];
  #fd: number | undefined;
  #held: Buffer = Buffer.alloc(0);

  readonly #segmentBytes: number;

  constructor(
    private readonly folder: string,
    private readonly maxBytes: number,
  ) {
    this.#segmentBytes = maxBytes / SEGMENTS_KEPT;
  }

  /** Never throws, since the program must go on. */
  write(bytes: Buffer): void {
    this.total += bytes.length;
    this.#held = this.#held.length > 0 ? Buffer.concat([this.#held, bytes]) : bytes;
    if (!this.flush()) this.#held = this.#held.subarray(-HELD_BYTES);
  }

  /** Returns whether everything held is now on disk. */
  flush(): boolean {
    try {
      while (this.#held.length > 0) {
        const [fd, segment] = this.#segmentAt(this.total - this.#held.length);
        const written = writeSync(fd, this.#held.subarray(0, segment.start + this.#segmentBytes - segment.end));
        segment.end += written;
        this.#held = this.#held.subarray(written);
      }
      return true;
    } catch {
      return false;
    }
  }

  close(): void {
    this.flush();
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #segmentAt(offset: number): [number, { start: number; end: number }] {
    const last = this.#segments.at(-1);
    if (this.#fd !== undefined && last?.end === offset && last.end - last.start < this.#segmentBytes)
      return [this.#fd, last];
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
    if (last && last.end === last.start) this.#drop(this.#segments.length - 1);
    // The first segment stays, with the start of the log.
    const kept = (): number => this.#segments.reduce((sum, { start, end }) => sum + end - start, 0);
    while (kept() + this.#segmentBytes > this.maxBytes) this.#drop(1);
    this.#fd = openSync(join(this.folder, `log.${offset}`), "w", 0o600);
    const segment = { start: offset, end: offset };
    this.#segments.push(segment);
    return [this.#fd, segment];
  }

  #drop(index: number): void {
    for (const { start } of this.#segments.splice(index, 1)) rmSync(join(this.folder, `log.${start}`), { force: true });
  }
}

export function unreadable(error: unknown): MeshError {
  const suggestion = isShortage(error)
    ? "The daemon there is short of file descriptors or memory. Its jobs go on; try again when it has less to do."
    : "Check that machine's state folder.";
  return new MeshError("io_failed", `That machine cannot read its jobs or logs: ${messageOf(error)}.`, { suggestion });
}

/** Empty for a folder that has been deleted. A read that fails is never taken for that. */
export function listNames(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (errnoOf(error) === "ENOENT" || errnoOf(error) === "ENOTDIR") return [];
    throw unreadable(error);
  }
}

export function listSegments(folder: string): Segment[] {
  const segments = listNames(folder).flatMap((name) => {
    const path = join(folder, name);
    const start = Number(/^log\.(\d+)$/.exec(name)?.[1]);
    const stat = Number.isNaN(start) ? undefined : statSync(path, { throwIfNoEntry: false });
    return stat ? { path, start, end: start + stat.size, changedAt: stat.mtimeMs } : [];
  });
  return segments.sort((a, b) => a.start - b.start);
}

/** `written` is what the writer counted, if it has said. A full disk may have taken less. */
export function sizeOf(segments: Segment[], written = 0): { logBytes: number; truncated: boolean } {
  const logBytes = Math.max(segments.at(-1)?.end ?? 0, written);
  return { logBytes, truncated: segments.reduce((kept, { start, end }) => kept + end - start, 0) < logBytes };
}

/** The offset after the last gap. */
export function lastRunOf(segments: Segment[]): number {
  return segments.findLast((segment, index) => segment.start !== segments[index - 1]?.end)?.start ?? 0;
}

/** Up to `maxBytes` in a row, from `offset` or else from the next byte that is kept. */
export function readLog(segments: Segment[], offset: number, maxBytes: number): { start: number; bytes: Buffer } {
  const buffer = Buffer.allocUnsafe(maxBytes);
  let start = offset;
  let size = 0;
  for (const segment of segments) {
    if (segment.end <= start + size) continue;
    if (segment.start > start + size && size > 0) break;
    let fd: number;
    try {
      fd = openSync(segment.path, "r");
    } catch (error) {
      // The supervisor has just dropped it.
      if (errnoOf(error) === "ENOENT" || errnoOf(error) === "ENOTDIR") continue;
      throw unreadable(error);
    }
    start = size > 0 ? start : Math.max(start, segment.start);
    const length = Math.min(maxBytes - size, segment.end - start - size);
    size += readSync(fd, buffer, size, length, start + size - segment.start);
    closeSync(fd);
    if (size === maxBytes) break;
  }
  return { start, bytes: buffer.subarray(0, size) };
}
