import { MAX_CELL_LENGTH } from "./widths.js";

export const TAB_STOP = 8;
/** The second cell of a wide character. */
const SECOND_HALF = "";
/** A blank that a tab passed over. */
const TABBED = "\0";

export function nextTabStop(column: number): number {
  return (Math.floor(column / TAB_STOP) + 1) * TAB_STOP;
}

/** One row of the text view, with a cell for each column. Whatever splits a wide character blanks both halves. */
export class Row {
  /** Its line goes on in the next row. */
  wraps = false;
  readonly #cells: string[] = [];

  get length(): number {
    return this.#cells.length;
  }

  /** Spaces at the end are kept only up to `cursor`. Tabs stay tabs, unless something has been written in their way. */
  text(cursor: number): string {
    let end = this.length;
    while (end > cursor && this.#cells[end - 1] === " ") end--;
    const text = this.#cells.slice(0, end).join("");
    if (!text.includes(TABBED)) return text;
    const stops: string[] = [];
    for (let at = 0; at < end; at += TAB_STOP) {
      const cells = this.#cells.slice(at, Math.min(at + TAB_STOP, end)).join("");
      stops.push(cells.replace(/\0+$/, "\t").replaceAll(TABBED, " "));
    }
    return stops.join("");
  }

  /** The character that ends at `column`. */
  before(column: number): string {
    return this.#cells[this.#startOf(column - 1)] ?? "";
  }

  /** Adds to the character that ends at `column`. */
  join(column: number, char: string): void {
    this.#padTo(column, " ");
    const cell = this.before(column);
    if (column > 0 && cell.length < MAX_CELL_LENGTH) this.#cells[this.#startOf(column - 1)] = cell + char;
  }

  put(column: number, char: string, width: number): void {
    this.#padTo(column, " ");
    this.#split(column);
    this.#split(column + width);
    this.#cells[column] = char;
    if (width === 2) this.#cells[column + 1] = SECOND_HALF;
  }

  tab(from: number, to: number): void {
    if (from < this.length) return;
    this.#padTo(from, " ");
    this.#padTo(to, TABBED);
    // At the edge a tab moves nothing. Dropped, it would run two fields of a long line together.
    if (from >= to && this.before(from) !== TABBED) this.join(from, "\t");
  }

  erase(from: number, to: number): void {
    this.#split(from);
    this.#split(to);
    this.#cells.fill(" ", from, to);
  }

  /** Erases from `column` on. */
  cut(column: number): void {
    this.#split(column);
    this.#cells.length = Math.min(this.length, column);
    this.wraps = false;
  }

  delete(column: number, count: number): void {
    this.#split(column);
    this.#split(column + count);
    this.#cells.splice(column, count);
  }

  /** What is pushed past the edge is lost. */
  insert(column: number, count: number, cols: number): void {
    if (column >= this.length) return;
    this.#split(column);
    this.#cells.splice(column, 0, ...Array<string>(count).fill(" "));
    this.#split(cols);
    this.#cells.length = Math.min(this.length, cols);
  }

  #startOf(column: number): number {
    return this.#cells[column] === SECOND_HALF ? column - 1 : column;
  }

  #split(column: number): void {
    if (this.#cells[column] === SECOND_HALF) this.#cells.fill(" ", column - 1, column + 1);
  }

  #padTo(column: number, blank: string): void {
    while (this.#cells.length < column) this.#cells.push(blank);
  }
}
