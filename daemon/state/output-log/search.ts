/** Tries a caller's pattern on each line of a log. This runs in the log thread. */
import { isUtf8 } from "node:buffer";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import { isPlain, renderText } from "../../base/terminal-text/text-stream.js";
import { TextPattern } from "../../base/text-pattern.js";
import { NEWLINE, readWindow, type Excerpt, type LineQuery } from "./lines.js";

/** A longer line is searched in pieces of this size. */
const BATCH_BYTES = 256 * 1024;
/** For one batch. An ordinary pattern takes a thousandth of this. */
const PATTERN_MS = 2000;
const SHOWN_CHARS = 1000;
const GROUP_SEPARATOR = "--\n";

export interface SearchQuery extends LineQuery {
  pattern: string;
  /** A time by the clock. The search then stops, and says where to go on. */
  deadline: number;
}

interface Batch {
  /** As the view shows them, without their ends. */
  lines: string[];
  bytes: Buffer;
  start: number;
  /** Where to go on. That is the start of a last line that may still grow. */
  next: number;
  hasMore: boolean;
}

/** The first line that matches, or else the offset to go on from. */
export async function find(query: SearchQuery): Promise<{ offset: number; line?: string }> {
  const pattern = new TextPattern(query.pattern, PATTERN_MS);
  let offset = query.from;
  for await (const batch of batchesOf(query)) {
    const { lines, bytes } = batch;
    // A pattern may end with a newline, to wait for a whole line.
    const finished = bytes.at(-1) === NEWLINE ? lines.length : lines.length - 1;
    const columns = pattern.search(lines.map((line, index) => (index < finished ? `${line}\n` : line)));
    const index = columns.findIndex((column) => column >= 0);
    if (index >= 0) return { offset: offsetOf(batch, index), line: shorten(lines[index] ?? "", columns[index]) };
    offset = batch.next;
  }
  return { offset };
}

/** The lines that match, as grep(1) prints them. With `tailLines` it keeps the last of them, not the first. */
export async function grep(query: SearchQuery, contextLines: number, tailLines?: number): Promise<Excerpt> {
  const pattern = new TextPattern(query.pattern, PATTERN_MS);
  const groups = new Groups(contextLines);
  const found: string[] = [];
  let size = 0;
  let start: number | undefined;
  let end = query.from;
  let hasMore = false;
  let hasBadBytes = false;
  const result = (): Excerpt => {
    const text = found.join("");
    const invalidUtf8 = hasBadBytes && text.includes("\ufffd");
    return { content: Buffer.from(text), invalidUtf8, start: start ?? end, end, hasMore };
  };

  for await (const batch of batchesOf(query)) {
    start ??= batch.start;
    hasBadBytes ||= !isUtf8(batch.bytes);
    for (const [index, column] of pattern.search(batch.lines).entries()) {
      const lines = groups.add(batch.lines[index] ?? "", column);
      if (lines.length === 0) continue;
      const added = Buffer.byteLength(lines.join(""));
      if (tailLines === undefined && size > 0 && size + added > query.maxBytes) {
        end = offsetOf(batch, index);
        hasMore = true;
        return result();
      }
      found.push(...lines);
      size += added;
      while (found.length > (tailLines ?? Infinity) || (size > query.maxBytes && found.length > 1))
        size -= Buffer.byteLength(found.shift() ?? "");
    }
    end = batch.next;
    hasMore = batch.hasMore;
  }
  return result();
}

/** Surrounds matches with their context. */
class Groups {
  readonly #before: string[] = [];
  #afterLeft = 0;
  #hasMatched = false;
  #hasGap = false;

  constructor(private readonly contextLines: number) {}

  /** Takes the next line, and returns what to print. `column` is -1 unless the line matches. */
  add(line: string, column: number): string[] {
    if (column >= 0) {
      const separator = this.#hasMatched && this.#hasGap && this.contextLines > 0 ? [GROUP_SEPARATOR] : [];
      this.#hasMatched = true;
      this.#hasGap = false;
      this.#afterLeft = this.contextLines;
      const before = this.#before.splice(0).map((earlier) => `${shorten(earlier)}\n`);
      return [...separator, ...before, `${shorten(line, column)}\n`];
    }
    if (this.#afterLeft-- > 0) return [`${shorten(line)}\n`];
    if (this.#before.push(line) > this.contextLines) {
      this.#before.shift();
      this.#hasGap = true;
    }
    return [];
  }
}

async function* batchesOf(query: SearchQuery): AsyncGenerator<Batch> {
  for (let from = query.from; ; await yieldToOthers()) {
    const { start, bytes: read, hasMore } = readWindow(query, from, BATCH_BYTES);
    const finished = read.lastIndexOf(NEWLINE) + 1;
    // Each state of a long progress bar is at least kept whole.
    const cut = finished || read.lastIndexOf("\r") + 1 || read.length;
    const bytes = hasMore ? read.subarray(0, cut) : read;
    const output = bytes.toString();
    const raw = output.split("\n");
    if (raw.at(-1) === "") raw.pop();
    const lines =
      query.view === "text" && !isPlain(output)
        ? raw.map((line) => renderText(`${line}\n`, query.cols).slice(0, -1))
        : raw;
    from = start + (query.isGrowing && !hasMore ? finished : bytes.length);
    yield { lines, bytes, start, next: from, hasMore };
    if (!hasMore || Date.now() > query.deadline) return;
  }
}

function offsetOf({ bytes, start }: Batch, index: number): number {
  let at = 0;
  for (let line = 0; line < index; line++) at = bytes.indexOf(NEWLINE, at) + 1;
  return start + at;
}

/** Keeps the part of a long line that lies around `column`. */
function shorten(line: string, column = 0): string {
  if (line.length <= SHOWN_CHARS) return line;
  const from = Math.max(0, Math.min(column - SHOWN_CHARS / 2, line.length - SHOWN_CHARS));
  const part = line.slice(from, from + SHOWN_CHARS).replace(/\p{Surrogate}/gu, "");
  return `${from > 0 ? "[...]" : ""}${part}${from + SHOWN_CHARS < line.length ? "[...]" : ""}`;
}
