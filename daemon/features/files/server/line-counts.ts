import type { FilePage } from "../api.js";
import { Encoding } from "./encoding.js";
import { countNewlines } from "./find-text.js";
import { chunksOf, passLines, type OpenFile } from "./regular-file.js";

/** Counting takes a pass over the file, which past this would make one page slow. */
const MAX_COUNTED_BYTES = 256 * 1024 * 1024;
const MAX_REMEMBERED = 32;

/** Counts files' lines, and remembers the latest, so that reading a file page by page counts it once. */
export class LineCounts {
  readonly #counts = new Map<string, number>();

  /** A last line with no line end counts too. */
  async of(file: OpenFile, page: FilePage): Promise<number | null> {
    const { content } = page;
    if (page.encoding !== "utf8") return null;
    if (page.offsetBytes === 0 && !page.truncated) return countNewlines(content) + Number(/[^\n]$/.test(content));
    const { dev, ino, size, ctimeMs } = file.stats;
    // A file in /proc states no size, and may have no end.
    if (size === 0 || size > MAX_COUNTED_BYTES) return null;
    const key = [dev, ino, size, ctimeMs, page.decodedFrom].join();
    const count = this.#counts.get(key) ?? (await countLines(file, page.decodedFrom));
    this.#counts.set(key, count);
    const [oldest = ""] = this.#counts.keys();
    if (this.#counts.size > MAX_REMEMBERED) this.#counts.delete(oldest);
    return count;
  }
}

async function countLines(file: OpenFile, encoding: string | undefined): Promise<number> {
  const newline = (await Encoding.of(file, encoding))?.newline;
  let count = 0;
  let isLineOpen = false;
  for await (const chunk of chunksOf(file, 0, file.stats.size)) {
    const { lines, end } = passLines(chunk, Infinity, newline);
    count += lines;
    isLineOpen = end < chunk.length;
  }
  return count + Number(isLineOpen);
}
