/** Follows where a file's edits fall, so that the reply can show those lines as they end up. */
import type { Edit, Edited } from "../api.js";
import { countNewlines } from "./find-text.js";
import { readPage } from "./read-page.js";
import { withRegularFile, type OpenFile } from "./regular-file.js";

/** Enough to check an edit by, at a small cost in a model's context. */
const SHOWN = { places: 20, bytesEach: 1024, bytes: 4096 };

interface LineRange {
  first: number;
  last: number;
}

export class ChangedLines {
  /** Of replacements. */
  count = 0;
  #ranges: LineRange[] = [];

  /** `lines` are where the edit's matches began, in order, before it was made. */
  add({ oldText, newText }: Edit, lines: number[]): void {
    const removed = countNewlines(oldText);
    const gained = countNewlines(newText) - removed;
    const moved = (line: number): number => {
      const passed = lines.findLastIndex((start) => start + removed <= line) + 1;
      const next = lines[passed] ?? Infinity;
      return Math.min(line, next) + passed * gained;
    };
    const span = countNewlines(newText.replace(/\n$/, ""));
    const added = lines.slice(0, SHOWN.places).map((line, index) => line + index * gained);
    const all = [
      ...this.#ranges.map(({ first, last }) => ({ first: moved(first), last: moved(last) })),
      ...added.map((first) => ({ first, last: first + span })),
    ];
    this.#ranges = merged(all).slice(0, SHOWN.places);
    this.count += lines.length;
  }

  /** Undefined if the file cannot be read again. That is no failure, since the edit has been made. */
  read({ path, caller }: OpenFile, encoding: string | undefined): Promise<Edited["changes"]> {
    return withRegularFile(path, caller, async (file) => {
      const changes = [];
      let room = SHOWN.bytes;
      for (const { first, last } of this.#ranges) {
        if (room <= 0) break;
        const range = { startLine: first, lineCount: last - first + 1, maxBytes: SHOWN.bytesEach };
        const page = await readPage(file, { path, encoding, ...range });
        const whole = Buffer.from(page.content, page.encoding).toString();
        const isCut = page.truncated && page.nextLine !== last + 1;
        changes.push({ line: first, text: isCut ? `${whole}…` : whole.replace(/\r?\n$/, "") });
        room -= whole.length;
      }
      return changes;
    }).catch(() => undefined);
  }
}

function merged(ranges: LineRange[]): LineRange[] {
  const result: LineRange[] = [];
  for (const range of ranges.sort((a, b) => a.first - b.first)) {
    const previous = result.at(-1);
    if (previous && range.first <= previous.last) previous.last = Math.max(previous.last, range.last);
    else result.push(range);
  }
  return result;
}
