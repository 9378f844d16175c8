/**
 * Terminal output as the lines that a person would have read. Unlike a screen it forgets nothing: clearing the screen
 * or jumping about on it only starts a new line. Redrawing a line, or the lines just above, replaces them.
 */
import { ESCAPE } from "./escapes.js";
import { nextTabStop, Row, TAB_STOP } from "./row.js";
import { joins, widthOf } from "./widths.js";

const TOKEN = new RegExp(`${ESCAPE.source}|[^]`, "gu");
/** A few bytes can fill or shift a whole row. This many cells take about a tenth of a second. */
const MAX_CELLS = 3_000_000;

/**
 * `before` is the start of the line that `output` continues. It sets the column, and is repeated only if redrawn.
 * Returns undefined when the output is too costly to render at once.
 */
export function plainText(before: string, output: string, cols: number): string | undefined {
  const page = new Page(cols);
  page.feed(before);
  const alreadyRead = page.text();
  if (!page.feed(output)) return undefined;
  const text = page.text();
  if (text.startsWith(alreadyRead)) return text.slice(alreadyRead.length);
  // A prompt loses its last space when Enter finishes its line, and has not been redrawn for that.
  return text.startsWith(`${alreadyRead.trimEnd()}\n`) ? text.slice(alreadyRead.trimEnd().length) : text;
}

/** With `keepsCursor` the text ends with the escape codes that put the cursor back, so that more output can follow it. */
export function drawLines(output: string, cols: number, keepsCursor: boolean): string | undefined {
  const page = new Page(cols);
  if (!page.feed(output)) return undefined;
  return page.text() + (keepsCursor ? page.wayToCursor() : "");
}

class Page {
  readonly #rows = [new Row()];
  #y = 0;
  /** Equal to `cols` when the cursor is past the last column, and has not yet wrapped. */
  #x = 0;
  #saved: { x: number; y: number } | undefined;
  #lastPrinted = "";
  #cellsTouched = 0;

  constructor(private readonly cols: number) {}

  /** Returns false when it stopped at `MAX_CELLS`. */
  feed(output: string): boolean {
    this.#cellsTouched = 0;
    for (const [token, parameters = "", final] of output.matchAll(TOKEN)) {
      const row = this.#row;
      const { length } = row;
      if (final) this.#control(final, parameters);
      else if (token === "\r") this.#moveTo(0);
      else if (token === "\n" || token === "\v" || token === "\f") this.#lineFeed();
      else if (token === "\b") this.#backspace();
      else if (token === "\t") this.#tab();
      else if (token === "\x1b7") this.#control("s", "");
      else if (token === "\x1b8") this.#control("u", "");
      else if (token === "\x1bM") this.#control("A", "");
      else if (!/^\p{Cc}/u.test(token)) this.#print(token);
      this.#cellsTouched += Math.max(row.length - length, 0);
      if (this.#cellsTouched > MAX_CELLS) return false;
    }
    return true;
  }

  /** A line that wraps stays one line. */
  text(): string {
    const lines: string[] = [];
    let line = "";
    for (const [y, row] of this.#rows.entries()) {
      const isLast = y === this.#rows.length - 1;
      line += row.text(isLast && y === this.#y ? this.#x : this.cols);
      if (isLast) break;
      if (row.wraps) continue;
      // Spaces at the end of a finished line are left over from erasing.
      lines.push(line.trimEnd());
      line = "";
    }
    return [...lines, line].join("\n");
  }

  /** From the end of the text. */
  wayToCursor(): string {
    const rowsBelow = this.#rows.length - 1 - this.#y;
    if (rowsBelow === 0 && this.#x === this.#row.length) return "";
    return `${rowsBelow > 0 ? `\x1b[${rowsBelow}A` : ""}\x1b[${this.#x + 1}G`;
  }

  get #row(): Row {
    const row = this.#rows[this.#y] ?? new Row();
    this.#rows[this.#y] = row;
    return row;
  }

  #print(char: string): void {
    const code = char.codePointAt(0) ?? 0;
    if (joins(code, this.#row.before(this.#x))) return this.#row.join(this.#x, char);
    const width = widthOf(code);
    if (this.#x + width > this.cols) {
      this.#row.wraps = true;
      this.#y++;
      this.#x = 0;
    }
    this.#row.put(this.#x, char, width);
    this.#x += width;
    this.#lastPrinted = char;
  }

  #tab(): void {
    const stop = Math.min(nextTabStop(this.#x), this.cols - 1);
    this.#row.tab(this.#x, stop);
    this.#x = Math.max(this.#x, stop);
  }

  #backspace(): void {
    if (this.#x === 0 && this.#rows[this.#y - 1]?.wraps) {
      this.#y--;
      this.#x = this.cols;
    }
    this.#moveTo(this.#x - 1);
  }

  #moveTo(column: number): void {
    this.#x = Math.min(Math.max(column, 0), this.cols - 1);
  }

  #moveDown(count: number): void {
    this.#y = Math.min(Math.max(this.#y + count, 0), this.#rows.length - 1);
    this.#moveTo(this.#x);
  }

  #lineFeed(): void {
    this.#y++;
    if (this.#y < this.#rows.length) return;
    this.#rows.push(new Row());
    this.#x = 0;
  }

  #control(final: string, parameters: string): void {
    if (/^[<=>?]/.test(parameters)) return;
    const mode = parseInt(parameters) || 0;
    const count = Math.min(mode || 1, this.cols);
    if ("EF".includes(final)) this.#moveTo(0);
    if ("AF".includes(final)) this.#moveDown(-(mode || 1));
    if ("BE".includes(final)) this.#moveDown(mode || 1);
    if (final === "C") this.#moveTo(this.#x + count);
    if (final === "D") this.#moveTo(this.#x - count);
    if ("G`".includes(final)) this.#moveTo(count - 1);
    if (final === "I") this.#moveTo(nextTabStop(this.#x) + (count - 1) * TAB_STOP);
    if (final === "Z") this.#moveTo(nextTabStop(this.#x - 1) - count * TAB_STOP);
    if (final === "s") this.#saved = { x: this.#x, y: this.#y };
    if (final === "u" && this.#saved) {
      this.#x = this.#saved.x;
      this.#moveDown(this.#saved.y - this.#y);
    }
    if ("Hfd".includes(final)) this.#startLine();
    if ("P@XKJb".includes(final)) this.#edit(final, mode, Math.min(count, this.cols - this.#x));
  }

  #startLine(): void {
    this.#y = this.#rows.length - 1;
    this.#row.wraps = false;
    this.#x = 0;
    if (this.#row.length > 0) this.#lineFeed();
  }

  #edit(final: string, mode: number, count: number): void {
    const row = this.#row;
    this.#cellsTouched += row.length + count;
    if (final === "b" && this.#lastPrinted) for (let i = 0; i < count; i++) this.#print(this.#lastPrinted);
    if (final === "P") row.delete(this.#x, count);
    if (final === "@") row.insert(this.#x, count, this.cols);
    if (final === "X") row.erase(this.#x, this.#x + count);
    if (final === "K" && mode === 1) row.erase(0, this.#x + 1);
    if (final === "K" && mode === 2) row.cut(0);
    if ("KJ".includes(final) && mode === 0 && this.#x < this.cols) row.cut(this.#x);
    if (final === "J" && mode === 0) {
      this.#rows.length = this.#y + 1;
      row.wraps = false;
    }
  }
}
