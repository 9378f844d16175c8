/**
 * Terminal output as the lines that a person would have read. Unlike a screen it forgets nothing: clearing the screen
 * or jumping about on it only starts a new line. Redrawing a line, or the lines just above, replaces them.
 */
import { ESCAPE } from "./escapes.js";

const TOKEN = new RegExp(`${ESCAPE.source}|[^]`, "gu");
const TAB_STOP = 8;

/** `before` is the start of the line that `output` goes on with. It gives the column, and is repeated only if redrawn. */
export function plainText(before: string, output: string, cols: number): string {
  const page = new Page(cols);
  page.feed(before);
  const alreadyRead = page.text();
  page.feed(output);
  const text = page.text();
  return text.startsWith(alreadyRead) ? text.slice(alreadyRead.length) : text;
}

class Page {
  /** A line that wraps stays one line. */
  readonly #lines: string[][] = [[]];
  #row = 0;
  #at = 0;
  /** The cursor is past the last column, and has not yet wrapped. */
  #isAtEdge = false;

  constructor(private readonly cols: number) {}

  feed(output: string): void {
    for (const [token, parameters = "", final] of output.matchAll(TOKEN)) {
      if (final) this.#control(final, parameters);
      else if (token === "\r") this.#moveTo(0);
      else if (token === "\n") this.#down();
      else if (token === "\b") this.#moveTo(this.#column - 1);
      else if (token === "\t") this.#tab();
      else if (!/^\p{Cc}/u.test(token)) this.#print(token);
    }
  }

  text(): string {
    // Spaces at the end of a finished line are only what is left of rubbing something out.
    const last = this.#lines.length - 1;
    return this.#lines.map((cells, row) => (row < last ? cells.join("").trimEnd() : cells.join(""))).join("\n");
  }

  get #line(): string[] {
    return (this.#lines[this.#row] ??= []);
  }

  get #column(): number {
    return this.#isAtEdge ? this.cols : this.#at % this.cols;
  }

  #print(char: string): void {
    const line = this.#line;
    while (line.length < this.#at) line.push(" ");
    line[this.#at++] = char;
    this.#isAtEdge = this.#at % this.cols === 0;
  }

  #tab(): void {
    const stop = this.#at + TAB_STOP - (this.#column % TAB_STOP);
    if (this.#at < this.#line.length) return this.#moveTo(this.#column + stop - this.#at);
    this.#print("\t");
    while (this.#at < stop) this.#print("");
  }

  #moveTo(column: number): void {
    this.#at += Math.min(Math.max(column, 0), this.cols - 1) - this.#column;
    this.#isAtEdge = false;
  }

  #down(): void {
    const column = Math.min(this.#column, this.cols - 1);
    const nextRow = this.#at - this.#column + this.cols;
    this.#isAtEdge = false;
    if (nextRow < this.#line.length) return void (this.#at = nextRow + column);
    this.#lines[++this.#row] ??= [];
    this.#at = 0;
  }

  #up(): void {
    this.#moveTo(this.#column);
    if (this.#at >= this.cols) this.#at -= this.cols;
    else if (this.#row > 0) this.#row--;
  }

  #control(final: string, parameters: string): void {
    if (parameters.startsWith("?")) return;
    const mode = parseInt(parameters) || 0;
    const count = Math.min(mode || 1, this.cols);
    const line = this.#line;
    const rowStart = this.#at - this.#column;
    if ("EF".includes(final)) this.#moveTo(0);
    if ("AF".includes(final)) for (let i = 0; i < count; i++) this.#up();
    if ("BE".includes(final)) for (let i = 0; i < count && this.#row < this.#lines.length - 1; i++) this.#down();
    if (final === "C") this.#moveTo(this.#column + count);
    if (final === "D") this.#moveTo(this.#column - count);
    if (final === "G") this.#moveTo(count - 1);
    if (final === "P") line.splice(this.#at, count);
    if (final === "@") {
      line.splice(this.#at, 0, ...Array<string>(count).fill(" "));
      // As on a screen, what is pushed past the edge is lost. Kept, it would let a few bytes make a line of any length.
      line.splice(rowStart + this.cols, count);
    }
    if (final === "X") line.fill(" ", this.#at, this.#at + count);
    if (final === "K" && mode === 1) line.fill(" ", rowStart, this.#at + 1);
    if (final === "K" && mode !== 1) line.length = Math.min(line.length, mode === 2 ? rowStart : this.#at);
    if (final === "J" && mode === 0) {
      line.length = Math.min(line.length, this.#at);
      this.#lines.length = this.#row + 1;
    }
    if ("Hfd".includes(final)) {
      this.#row = this.#lines.length - 1;
      if (this.#line.length > 0) this.#lines.push([]);
      [this.#row, this.#at, this.#isAtEdge] = [this.#lines.length - 1, 0, false];
    }
  }
}
