/** Reads regular files, and only those, a piece at a time. */
import { constants, type Stats } from "node:fs";
import { lstat, open, type FileHandle } from "node:fs/promises";
import { ignore } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import type { SystemPath } from "../../../platform/confinement.js";
import { onDisk, onEntry, type DiskUser } from "../../../platform/disk.js";
import { requireRegular } from "../../../platform/file-errors.js";

const CHUNK_BYTES = 256 * 1024;
const NEWLINE: Buffer = Buffer.from("\n");
const BYTE_ORDER_MARKS = { fffe: "utf-16le", feff: "utf-16be", efbbbf: "utf-8" };

export interface OpenFile {
  path: string;
  handle: FileHandle;
  stats: Stats;
  caller: DiskUser;
  /** When present it is read in place of the file, which lets one edit see the result of another. */
  content?: Buffer;
}

export async function withRegularFile<T>(
  path: string,
  caller: DiskUser,
  use: (file: OpenFile) => Promise<T>,
): Promise<T> {
  const openRegular = async (safe: SystemPath): Promise<FileHandle> => {
    // Merely opening a device can act on it. O_NONBLOCK covers a FIFO that takes the name in between.
    requireRegular(await lstat(safe), path);
    return open(safe, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  };
  const handle = await onEntry(path, openRegular, { caller, discard: (late) => late.close() });
  try {
    const stats = await onDisk(path, () => handle.stat(), { caller });
    requireRegular(stats, path);
    return await use({ path, handle, stats, caller });
  } finally {
    // Not waited for, since a close blocks behind a read that has hung.
    onDisk(path, () => handle.close()).catch(ignore);
  }
}

/** Shorter than `length` only at the file's end. */
export async function readAt(file: OpenFile, position: number, length: number): Promise<Buffer> {
  const { path, handle, caller, content } = file;
  if (content) return content.subarray(position, position + length);
  const buffer = Buffer.allocUnsafe(length);
  let filled = 0;
  while (filled < length) {
    const read = (): Promise<{ bytesRead: number }> => handle.read(buffer, filled, length - filled, position + filled);
    const { bytesRead } = await onDisk(path, read, { caller });
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return buffer.subarray(0, filled);
}

/** From `start` up to but not including `end`. */
export async function* chunksOf(file: OpenFile, start = 0, end = Infinity): AsyncGenerator<Buffer> {
  for (let position = start; position < end;) {
    file.caller.signal.throwIfAborted();
    const chunk = await readAt(file, position, Math.min(CHUNK_BYTES, end - position));
    if (chunk.length === 0) return;
    position += chunk.length;
    yield chunk;
  }
}

/** The encoding that its byte order mark states, if it has one. */
export async function markedEncoding(file: OpenFile): Promise<string | undefined> {
  const start = (await readAt(file, 0, 3)).toString("hex");
  return Object.entries(BYTE_ORDER_MARKS).find(([mark]) => start.startsWith(mark))?.[1];
}

export async function isUtf16(file: OpenFile): Promise<boolean> {
  return (await markedEncoding(file))?.startsWith("utf-16") ?? false;
}

export async function refuseUtf16(file: OpenFile): Promise<void> {
  if (!(await isUtf16(file))) return;
  const suggestion = `Give the encoding ${await markedEncoding(file)}.`;
  throw new MeshError("not_text", `${file.path} is UTF-16, not UTF-8.`, { suggestion });
}

/** Skips at most `limit` newlines. Returns how many it skipped, and where the last one ends. */
export function passLines(bytes: Buffer, limit = Infinity, newline = NEWLINE): { lines: number; end: number } {
  // A single byte is found several times faster as a number.
  const wanted = newline.length === 1 ? newline.readUint8() : newline;
  const passed = { lines: 0, end: 0 };
  for (let at = bytes.indexOf(wanted); at >= 0 && passed.lines < limit; at = bytes.indexOf(wanted, at + 1)) {
    // In UTF-16 the halves of two characters can look like a newline.
    if (at % newline.length !== 0) continue;
    passed.lines++;
    passed.end = at + newline.length;
  }
  return passed;
}
