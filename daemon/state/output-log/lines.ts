/** Pages of a log that end at line ends, measured as the view shows them. This runs in the log thread. */
import { isUtf8 } from "node:buffer";
import type { View } from "../../base/schemas.js";
import { wholeLength } from "../../base/terminal-text/escapes.js";
import { renderText } from "../../base/terminal-text/text-stream.js";
import { fromWholeCharacter, toWholeCharacter } from "../../base/utf8.js";
import { lastRunOf, listSegments, readLog } from "./segments.js";

/** The most of a log that one page of text is made from. Redrawn lines make text far shorter than its bytes. */
const TEXT_WINDOW_BYTES = 8 * 1024 * 1024;
export const NEWLINE = 0x0a;

export interface LineQuery {
  folder: string;
  isGrowing: boolean;
  view: View;
  /** The width of the terminal that the log is from. */
  cols: number | undefined;
  from: number;
  maxBytes: number;
}

export interface Excerpt {
  content: Uint8Array;
  invalidUtf8: boolean;
  start: number;
  end: number;
  hasMore: boolean;
}

/** The first lines from the offset. */
export function head(query: LineQuery): Excerpt {
  const { start, bytes, hasMore } = readWindow(query, query.from, windowOf(query));
  let end = 0;
  for (let size = 0; end < bytes.length;) {
    const next = bytes.indexOf(NEWLINE, end) + 1 || bytes.length;
    size += show(bytes.subarray(end, next), query).length;
    if (size > query.maxBytes) break;
    end = next;
  }
  // One line fills the page.
  const piece = bytes.subarray(0, query.maxBytes);
  end ||= wholeLength(piece) || piece.length;
  return excerpt(bytes.subarray(0, end), start, hasMore || end < bytes.length, query);
}

/** The last lines that lie after the offset. */
export function tail(query: LineQuery, lineCount: number): Excerpt {
  const segments = listSegments(query.folder);
  const kept = segments.at(-1)?.end ?? 0;
  // One byte more shows whether the window starts with a whole line.
  const from = Math.max(query.from, lastRunOf(segments), kept - windowOf(query) - 1);
  const { start, bytes } = readWindow(query, from, Math.max(0, kept - from));
  let first = bytes.length;
  for (let size = 0, count = 0; first > 0 && count < lineCount; count++) {
    const earlier = first > 1 ? bytes.lastIndexOf(NEWLINE, first - 2) + 1 : 0;
    size += show(bytes.subarray(earlier, first), query).length;
    if (size > query.maxBytes) {
      if (count === 0) first -= fromWholeCharacter(bytes.subarray(earlier).subarray(-query.maxBytes)).length;
      break;
    }
    first = earlier;
  }
  return excerpt(bytes.subarray(first), start + first, false, query);
}

/** Up to `length` bytes. An unfinished character or escape code at their end is left for the next read. */
export function readWindow(
  { folder, isGrowing, view }: LineQuery,
  from: number,
  length: number,
): { start: number; bytes: Buffer; hasMore: boolean } {
  const segments = listSegments(folder);
  const kept = segments.at(-1)?.end ?? 0;
  const { start, bytes } = readLog(segments, from, Math.max(0, Math.min(length, kept - from)));
  const hasMore = start + bytes.length < kept;
  if (hasMore ? bytes.length < length : !isGrowing) return { start, bytes, hasMore };
  return { start, bytes: view === "text" ? bytes.subarray(0, wholeLength(bytes)) : toWholeCharacter(bytes), hasMore };
}

function windowOf({ view, maxBytes }: LineQuery): number {
  return view === "text" ? TEXT_WINDOW_BYTES : maxBytes;
}

function show(bytes: Buffer, { view, cols }: LineQuery): Buffer {
  return view === "text" ? Buffer.from(renderText(bytes.toString(), cols)) : bytes;
}

function excerpt(bytes: Buffer, start: number, hasMore: boolean, query: LineQuery): Excerpt {
  // The copy keeps the whole window from being sent to the daemon's thread.
  const content = new Uint8Array(show(bytes, query));
  return { content, invalidUtf8: !isUtf8(bytes), start, end: start + bytes.length, hasMore };
}
