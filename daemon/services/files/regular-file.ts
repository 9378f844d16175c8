/** Reads regular files, and only those, a piece at a time. */
import { constants, type Stats } from "node:fs";
import { open, stat, type FileHandle } from "node:fs/promises";
import { MeshError } from "../../api/errors.js";

const CHUNK_BYTES = 256 * 1024;
const NEWLINE = 0x0a;

export interface OpenFile {
  path: string;
  handle: FileHandle;
  stats: Stats;
}

export function requireRegular(stats: Stats, path: string): void {
  if (stats.isFile()) return;
  if (stats.isDirectory())
    throw new MeshError("not_a_file", `${path} is a folder.`, { suggestion: "List it, or give a file inside it." });
  const kind = stats.isFIFO() ? "a FIFO" : stats.isSocket() ? "a socket" : "a device";
  throw new MeshError("not_a_file", `${path} is ${kind}, not a regular file.`);
}

export async function withRegularFile<T>(path: string, use: (file: OpenFile) => Promise<T>): Promise<T> {
  // Merely opening a device can act on it. O_NONBLOCK covers a FIFO that takes the name in between.
  requireRegular(await stat(path), path);
  const handle = await open(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  try {
    const stats = await handle.stat();
    requireRegular(stats, path);
    return await use({ path, handle, stats });
  } finally {
    await handle.close();
  }
}

/** Shorter than `length` only at the file's end. */
export async function readAt({ handle }: OpenFile, position: number, length: number): Promise<Buffer> {
  const buffer = Buffer.allocUnsafe(length);
  let filled = 0;
  while (filled < length) {
    const { bytesRead } = await handle.read(buffer, filled, length - filled, position + filled);
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return buffer.subarray(0, filled);
}

/** From `start` up to but not including `end`. */
export async function* chunksOf(
  file: OpenFile,
  signal: AbortSignal,
  start = 0,
  end = Infinity,
): AsyncGenerator<Buffer> {
  for (let position = start; position < end;) {
    signal.throwIfAborted();
    const chunk = await readAt(file, position, Math.min(CHUNK_BYTES, end - position));
    if (chunk.length === 0) return;
    position += chunk.length;
    yield chunk;
  }
}

/** Whether it starts with a UTF-16 byte order mark. */
export async function isUtf16(file: OpenFile): Promise<boolean> {
  return ["fffe", "feff"].includes((await readAt(file, 0, 2)).toString("hex"));
}

/** Passes at most `limit` newlines, and says how many it passed and where the last one ends. */
export function passLines(bytes: Buffer, limit = Infinity): { lines: number; end: number } {
  let [lines, end] = [0, 0];
  for (let at; lines < limit && (at = bytes.indexOf(NEWLINE, end)) >= 0; lines++) end = at + 1;
  return { lines, end };
}
