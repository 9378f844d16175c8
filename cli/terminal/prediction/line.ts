/* eslint-disable no-control-regex -- escape sequences are the subject */
/** The cursor's row, and what a line editor is expected to do to it for each key. */
import { widthOf } from "../../../daemon/base/terminal-text/widths.js";

export interface Cell {
  /** Empty where nothing has been printed. */
  text: string;
  /** The sequence that sets its colours and attributes. */
  style: string;
  /** Whether it can be drawn again exactly: it is one column wide in every terminal, and has no underline. */
  isPlain: boolean;
}

export interface Line {
  row: number;
  column: number;
  cells: Cell[];
  /** The style in which the program would print next. */
  pen: string;
}

/** `other` is any key whose effect cannot be guessed, such as Enter or Tab. */
export type Key = { kind: "text"; text: string } | { kind: "backspace" | "left" | "right" | "other" };

const KEY = /\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|[^\x1b])?|[^]/gu;
const EDITING_KEYS: Partial<Record<string, Key>> = {
  "\x7f": { kind: "backspace" },
  "\b": { kind: "backspace" },
  "\x1b[D": { kind: "left" },
  "\x1bOD": { kind: "left" },
  "\x1b[C": { kind: "right" },
  "\x1bOC": { kind: "right" },
};
/** Terminals disagree on the width of most other symbols. */
const NARROW = /^[ -~\p{L}\p{N}\p{P}\p{Sc}]$/u;
/** Printing in the last column can wrap or scroll, which cannot be undone. One more allows for an emoji in the prompt. */
const RIGHT_MARGIN = 2;
const UNDERLINE = "\x1b[4m";

export function parseKeys(typed: Buffer): Key[] {
  return (typed.toString().match(KEY) ?? []).map(
    (text) => EDITING_KEYS[text] ?? (isNarrow(text) ? { kind: "text", text } : { kind: "other" }),
  );
}

export function isNarrow(text: string): boolean {
  return NARROW.test(text) && widthOf(text.codePointAt(0) ?? 0) === 1;
}

export function textBeforeCursor({ cells, column }: Line): string {
  return cells.reduce((all, { text }, at) => (at < column ? all + (text || " ") : all), "");
}

/** What follows the cursor does not count, since shells put suggestions there. */
export function agree(one: Line, other: Line): boolean {
  return one.row === other.row && one.column === other.column && textBeforeCursor(one) === textBeforeCursor(other);
}

export function isSameCell(one: Cell | undefined, other: Cell | undefined): boolean {
  return one?.text === other?.text && one?.style === other?.style;
}

/** The line after each key in turn, as far as that can be guessed. The input starts at column `start`. */
export function foresee(line: Line, keys: Key[], start: number): Line[] {
  const lines: Line[] = [];
  for (const key of keys) {
    const next = press(lines.at(-1) ?? line, key, start);
    if (!next) break;
    lines.push(next);
  }
  return lines;
}

function press(line: Line, key: Key, start: number): Line | undefined {
  const { column, cells, pen } = line;
  const end = endOfText(line);
  const blank = cells[end];
  const isBack = key.kind === "backspace" || key.kind === "left";
  if (key.kind === "other" || !blank || end + RIGHT_MARGIN >= cells.length) return undefined;
  if (isBack ? column <= start : key.kind === "right" && column === end) return line;
  if (!cells.slice(isBack ? column - 1 : column, end + 1).every(({ isPlain }) => isPlain)) return undefined;
  if (key.kind === "text") {
    const typed = { text: key.text, style: pen + UNDERLINE, isPlain: true };
    return { ...line, column: column + 1, cells: cells.toSpliced(end, 1).toSpliced(column, 0, typed) };
  }
  if (key.kind !== "backspace") return { ...line, column: column + (isBack ? -1 : 1) };
  return { ...line, column: column - 1, cells: cells.toSpliced(end, 0, blank).toSpliced(column - 1, 1) };
}

/** Two blanks end the text that moves with the cursor. Past them may be a right-hand prompt, or another pane. */
function endOfText({ cells, column }: Line): number {
  const isBlank = (at: number): boolean => !cells[at]?.text.trim();
  let end = column;
  while (!isBlank(end) || !isBlank(end + 1)) end++;
  return end;
}

/** Output that turns a terminal's row from one line into the other. Its moves are relative, so it works on any row. */
export function repaint(from: Line, to: Line): string {
  let output = "";
  let column = from.column;
  let pen = from.pen;
  for (const [at, cell] of to.cells.entries()) {
    if (isSameCell(cell, from.cells[at])) continue;
    output += move(at - column) + (cell.style === pen ? "" : cell.style) + (cell.text || "\x1b[X");
    column = cell.text ? at + 1 : at;
    pen = cell.style;
  }
  return output + move(to.column - column) + (pen === to.pen ? "" : to.pen);
}

function move(columns: number): string {
  return columns === 0 ? "" : `\x1b[${Math.abs(columns)}${columns > 0 ? "C" : "D"}`;
}
