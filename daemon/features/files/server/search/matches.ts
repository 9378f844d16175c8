/** Reads the matching lines of given files from ripgrep, each with its context. */
import type { SearchMatch } from "../../api.js";
import type { Ripgrep } from "./ripgrep.js";

/** A minified file is one line, of which a reader wants the part around the match. */
const SHOWN_BYTES = 400;
/** ripgrep cuts longer lines, so that none has to be held whole. */
const MAX_LINE_COLUMNS = 8 * 1024 * 1024;
/** The path, the line's number, for a match its column, and the text. */
const RECORD = /([^\0]+)\0(\d+)(?:-|:(\d+):)([^\n]*?)\r?\n/gy;

interface Line {
  path: string;
  line: number;
  text: string;
  isMatch: boolean;
}

export async function* matchesIn(
  ripgrep: Ripgrep,
  files: string[],
  patternArgs: string[],
  context: number,
): AsyncGenerator<SearchMatch> {
  const before: Line[] = [];
  /** Matches whose later lines have not all come. */
  const open: Required<SearchMatch>[] = [];
  for await (const next of linesIn(ripgrep, files, [...patternArgs, `--context=${context}`])) {
    const { path, line, text, isMatch } = next;
    if (context === 0) {
      yield { path, line, text };
      continue;
    }
    const isNear = (other: SearchMatch): boolean => other.path === path && line - other.line <= context;
    while (open[0] && !isNear(open[0])) yield* open.splice(0, 1);
    while (before[0] && !isNear(before[0])) before.shift();
    for (const match of open) match.after.push(text);
    if (isMatch) open.push({ path, line, text, before: before.map((earlier) => earlier.text), after: [] });
    before.push(next);
  }
  yield* open;
}

async function* linesIn(ripgrep: Ripgrep, files: string[], searchArgs: string[]): AsyncGenerator<Line> {
  // One thread keeps the files in the order given.
  const format = ["--threads=1", "--null", "--with-filename", "--no-heading", "--column", "--no-context-separator"];
  const lines = ["--text", `--max-columns=${MAX_LINE_COLUMNS}`, "--max-columns-preview"];
  // A path may hold a newline, so a piece may end inside a record.
  let rest = "";
  for await (const piece of ripgrep.run([...format, ...lines, ...searchArgs, "--", ...files], "\n")) {
    const output = rest + piece;
    rest = output;
    for (const { 0: record, 1: path = "", 2: line, 3: column, 4: text = "", index } of output.matchAll(RECORD)) {
      rest = output.slice(index + record.length);
      const isMatch = column !== undefined;
      yield { path: decode(path), line: Number(line), text: excerpt(text, Number(column ?? 1) - 1), isMatch };
    }
  }
}

function excerpt(line: string, at: number): string {
  if (line.length <= SHOWN_BYTES) return decode(line);
  const start = Math.max(0, Math.min(at - SHOWN_BYTES / 4, line.length - SHOWN_BYTES));
  const end = start + SHOWN_BYTES;
  // A cut may fall inside a character.
  const text = decode(line.slice(start, end)).replace(/^\ufffd{1,3}|\ufffd$/g, "");
  return `${start > 0 ? "…" : ""}${text}${end < line.length ? "…" : ""}`;
}

export function decode(latin1: string): string {
  return Buffer.from(latin1, "latin1").toString();
}
