/**
 * Guesses the echo of keys that are still on their way, after Winstein and Balakrishnan's paper on mosh. It has no clock
 * and does no I/O: each method returns what to write to the person's terminal. The guesses are taken off the screen
 * before any output, so the output always lands on the screen that the program expects.
 *
 * Text is shown only once the program has echoed a character of the same run of keys, and any key that cannot be
 * guessed, such as Enter, ends the run. The kernel's echo of what is typed ahead proves nothing, since the command may
 * be about to ask for a password, so the run must also be at a prompt or in an editor.
 */
import type { TerminalSize } from "../../../daemon/features/terminals/api.js";
import { agree, foresee, isSameCell, type Key, type Line, parseKeys, repaint, textBeforeCursor } from "./line.js";
import { Mirror } from "./mirror.js";

/** More keys than anyone types in a round trip. It is a paste, or the link is down. */
const MAX_PENDING = 256;
const SHELL_PROMPT = /(?:[$#>\u276f]|(?<!\d)%) ?$/;
/** A star or a space may be the mask of a password. */
const TELLING = /[\p{L}\p{N}]/u;

/** `count` is the number of bytes typed, up to the end of this key. */
type Pending = Key & { count: number };

export class Predictor {
  readonly #mirror: Mirror;
  #pending: Pending[] = [];
  #received = 0;
  /** The line before the first pending key. */
  #base: Line | undefined;
  /** What the program has been seen to echo in this run. */
  #echoes: "nothing" | "moves" | "text" = "nothing";
  /** What must follow a key that could not be guessed. Until then a slow program may still be echoing earlier keys. */
  readonly #due = { output: false, newLine: false };
  /** The latest shell prompt on the screen that is showing. */
  #prompt: string | undefined;
  #undo = "";

  constructor(size: TerminalSize) {
    this.#mirror = new Mirror(size);
  }

  /** `count` is the number of bytes typed so far, with these. */
  type(bytes: Buffer, count: number): string {
    if (this.#pending.length === 0 && !this.#isFollowing(this.#mirror.line)) this.#startRun(0);
    const keys = bytes.length > MAX_PENDING ? [{ kind: "other" as const }] : parseKeys(bytes);
    this.#pending.push(...keys.map((key) => ({ ...key, count })));
    if (this.#pending.length > MAX_PENDING) this.#pending = [{ kind: "other", count }];
    this.#due.output ||= keys.some(({ kind }) => kind === "other");
    this.#due.newLine ||= bytes.includes("\r") || bytes.includes("\n");
    return this.#redraw();
  }

  /** Returns the output itself, with what goes before and after it. */
  output(bytes: Buffer): Buffer {
    const undo = this.hide();
    const { isFullScreen: wasFullScreen, row } = this.#mirror;
    this.#mirror.write(bytes);
    this.#due.output = false;
    this.#due.newLine &&= !bytes.includes("\n") && this.#mirror.row === row;
    if (wasFullScreen !== this.#mirror.isFullScreen) this.#prompt = this.#base = undefined;
    this.#confirm();
    const drawing = this.#redraw();
    return undo || drawing ? Buffer.concat([Buffer.from(undo), bytes, Buffer.from(drawing)]) : bytes;
  }

  /** The terminal has had this many bytes, and has most likely answered them. */
  received(count: number): string {
    this.#received = count;
    this.#confirm();
    const [next] = this.#pending;
    const isPastRun = next?.kind === "other" && next.count <= count;
    if (isPastRun || !this.#isFollowing(this.#mirror.line)) this.#startRun(count);
    return this.#redraw();
  }

  /** Any of this many bytes that has no echo by now will get none. */
  overdue(count: number): string {
    if (this.#pending.some((key) => key.count <= count)) this.#startRun(this.#received);
    return this.#redraw();
  }

  resize(size: TerminalSize): string {
    this.#mirror.resize(size);
    this.#base = undefined;
    return this.hide();
  }

  hide(): string {
    const undo = this.#undo;
    this.#undo = "";
    return undo;
  }

  #isFollowing(line: Line): boolean {
    return this.#echoes !== "nothing" && this.#base !== undefined && agree(this.#base, line);
  }

  /** Takes the screen as the answer to the first `count` bytes. */
  #startRun(count: number): void {
    this.#pending = this.#pending.filter((key) => key.count > count);
    this.#base = this.#due.output || this.#due.newLine ? undefined : this.#mirror.line;
    this.#echoes = "nothing";
  }

  /** Drops the keys whose effect is now on the screen. */
  #confirm(): void {
    const base = this.#base;
    if (!base || this.#pending.length === 0) return;
    const line = this.#mirror.line;
    const guesses = [base, ...this.#foresee(base, this.#pending)];
    const fits = guesses.flatMap((guess, keys) => (agree(guess, line) ? keys : []));
    // Several fit when keys cancel out, and only those that have arrived can have been answered.
    const keys = fits.findLast((keys) => (this.#pending[keys - 1]?.count ?? Infinity) <= this.#received) ?? fits[0];
    if (keys === undefined) return;
    const last = this.#pending.splice(0, keys).at(-1);
    this.#base = line;
    if (this.#echoes === "text" || line.column === base.column || !this.#isEditing(base)) return;
    const isPrinted = !isSameCell(line.cells[line.column - 1], base.cells[line.column - 1]);
    this.#echoes = last?.kind === "text" && TELLING.test(last.text) && isPrinted ? "text" : "moves";
  }

  #isEditing(line: Line): boolean {
    const before = textBeforeCursor(line);
    if (this.#startOfInput(line) === 0 && SHELL_PROMPT.test(before)) this.#prompt = before;
    if (this.#startOfInput(line) > 0) return true;
    // A full-screen program that has shown a prompt is a multiplexer, in which commands run as they do outside it.
    return this.#mirror.isFullScreen ? this.#prompt === undefined : this.#mirror.hasLineEditor;
  }

  #startOfInput(line: Line): number {
    return this.#prompt !== undefined && textBeforeCursor(line).startsWith(this.#prompt) ? this.#prompt.length : 0;
  }

  #foresee(line: Line, keys: Key[]): Line[] {
    return foresee(line, keys, this.#startOfInput(line));
  }

  #redraw(): string {
    const undo = this.hide();
    if (this.#pending.length === 0 || !this.#mirror.canDraw) return undo;
    const line = this.#mirror.line;
    if (!this.#isFollowing(line)) return undo;
    const unproven = this.#echoes === "text" ? -1 : this.#pending.findIndex(({ kind }) => kind === "text");
    const guess = this.#foresee(line, unproven < 0 ? this.#pending : this.#pending.slice(0, unproven)).at(-1);
    const drawing = guess ? repaint(line, guess) : "";
    const last = this.#mirror.endsInText ? line.cells[line.column - 1] : undefined;
    if (!guess || !drawing || last?.isPlain === false) return undo;
    this.#undo = repaint(guess, line) + (last ? `\b${last.text}` : "");
    return undo + drawing;
  }
}
