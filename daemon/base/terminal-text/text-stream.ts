/* eslint-disable no-control-regex -- escape sequences are the subject */
/** The text view of output of any length: no escape codes, and each redrawn line in its last state. */
import { ESCAPE, wholeLength } from "./escapes.js";
import { drawLines } from "./plain-text.js";

/** A pipe has no width. This one is wider than any line that a program redraws. */
const PIPE_COLS = 1000;
/** Takes a few milliseconds to draw. */
const BATCH_BYTES = 32 * 1024;
/** What is held back in case the program redraws it. */
const HELD = { lines: 100, chars: 16 * 1024 };

const CONTROL = /[\x07\b\r\x0e\x0f\x1b]/;
const COLOUR = /\x1b\[[\d;:]*m/g;
const MOVES_UP = /\x1b(?:\[\d*[AFu]|[8M])/;
const ERASE_LINE = /\x1b\[[02]?K/g;
const ANY_ESCAPE = new RegExp(ESCAPE.source, "g");

/** Whether it is its own text view. */
export function isPlain(raw: string): boolean {
  return !CONTROL.test(raw);
}

export function renderText(raw: string, cols = PIPE_COLS): string {
  if (isPlain(raw)) return raw;
  if (raw.length <= BATCH_BYTES) return render(raw, cols);
  const stream = new TextStream(cols);
  return stream.add(Buffer.from(raw)) + stream.end();
}

/** Each method returns the text that has become final. */
export class TextStream {
  /** Whether the program has gone back to an earlier line. */
  #movesUp = false;
  /** Output that, drawn afresh, gives the lines that are held back and puts the cursor in its place. */
  #held = "";
  #undecoded: Buffer = Buffer.alloc(0);

  constructor(private readonly cols = PIPE_COLS) {}

  add(bytes: Buffer): string {
    let text = "";
    for (let at = 0; at < bytes.length; at += BATCH_BYTES) {
      const batch = Buffer.concat([this.#undecoded, bytes.subarray(at, at + BATCH_BYTES)]);
      const length = wholeLength(batch);
      this.#held += batch.toString("utf8", 0, length);
      this.#undecoded = batch.subarray(length);
      if (this.#held.length >= BATCH_BYTES) text += this.#release(HELD.lines);
    }
    return text;
  }

  /** For a reader who should not be kept waiting. It gets the finished lines, unless this program redraws those. */
  flush(): string {
    this.#movesUp ||= MOVES_UP.test(this.#held);
    return this.#release(this.#movesUp ? HELD.lines : 0);
  }

  end(): string {
    const text = render(this.#held + this.#undecoded.toString(), this.cols);
    this.#held = "";
    this.#undecoded = Buffer.alloc(0);
    return text;
  }

  #release(heldLines: number): string {
    this.#movesUp ||= MOVES_UP.test(this.#held);
    const text = render(this.#held, this.cols, true);
    let start = text.lastIndexOf("\n") + 1;
    for (let count = 0; count < heldLines && start > 1; count++) {
      const earlier = text.lastIndexOf("\n", start - 2) + 1;
      if (text.length - earlier > HELD.chars) break;
      start = earlier;
    }
    if (text.length - start > HELD.chars) {
      this.#held = "";
      return text.replace(ANY_ESCAPE, "");
    }
    this.#held = text.slice(start);
    return text.slice(0, start);
  }
}

/** With `keepsCursor` the text ends with whatever escape codes put the cursor back. */
function render(raw: string, cols: number, keepsCursor = false): string {
  const output = raw.replace(COLOUR, "").replaceAll("\r\n", "\n");
  if (isPlain(output)) return output;
  const draw = (lines: string, isLast: boolean): string =>
    drawLines(lines.replaceAll("\n", "\r\n"), cols, keepsCursor && isLast) ??
    lines.replace(ANY_ESCAPE, "").replaceAll("\r", "\n");
  if (MOVES_UP.test(output)) return draw(output, true);
  // Lines with no control characters stay exactly as they are.
  return output
    .split("\n")
    .map((line, index, all) => (CONTROL.test(line) ? draw(dropOverdrawn(line, cols), index === all.length - 1) : line))
    .join("\n");
}

/** Leaves out the states of a progress bar that later ones cover, since drawing them all is slow. */
function dropOverdrawn(line: string, cols: number): string {
  const states = line.split("\r");
  const visible: string[] = [];
  let covered = -1;
  for (const state of states.toReversed()) {
    const text = state.replace(ERASE_LINE, "");
    if (/\p{Cc}/u.test(text) || text.length >= cols) return line;
    const erases = text !== state;
    if (covered < Infinity && (erases || text.length > covered)) visible.push(state);
    covered = erases ? Infinity : Math.max(covered, text.length);
  }
  return visible.reverse().join("\r");
}
