import type { Terminal } from "@xterm/headless";
import type { TerminalSize } from "../api.js";
import { TerminalModes } from "../modes.js";
import { draw } from "./drawing.js";
import { createEmulator, SCROLLBACK_LINES } from "../emulator.js";

/** The emulator yields only between pieces, and each escape sequence may cost a screenful of work. */
const PIECE_BYTES = 256;
/** How long a snapshot waits for the emulator to catch up, before it takes the screen as it is. */
const CATCH_UP_MS = 1000;
/** The emulator takes longer to load than a quick command takes to run, so the first output waits this long for it. */
const LOAD_DELAY_MS = 50;
const ESC = 0x1b;

/** `behind` counts the bytes that had been written, and that the result does not yet show. */
type Snapshot<Result> = Promise<Result & { behind: number }>;

/** What a person would see now. */
export class Screen {
  #loaded: Terminal | undefined;
  #loadTimer: NodeJS.Timeout | undefined;
  /** What was written before the emulator was loaded. */
  readonly #early: { bytes: Buffer; onDone: () => void }[] = [];
  readonly #modes = new TerminalModes();
  #written = 0;
  #interpreted = 0;

  /** `onAnswer` gets the terminal's answers to a program's queries, such as the cursor's position. */
  constructor(
    public size: TerminalSize,
    private readonly onAnswer: (answer: string) => void,
  ) {}

  /** Bytes written and not yet interpreted. */
  get backlog(): number {
    return this.#written - this.#interpreted;
  }

  write(bytes: Buffer, onDone: () => void): void {
    this.#written += bytes.length;
    if (this.#loaded) return this.#interpret(bytes, onDone);
    this.#early.push({ bytes, onDone });
    this.#loadTimer ??= setTimeout(() => this.#emulator, LOAD_DELAY_MS);
  }

  get #emulator(): Terminal {
    if (this.#loaded) return this.#loaded;
    this.#loaded = createEmulator(this.size);
    this.#loaded.onData(this.onAnswer);
    for (const { bytes, onDone } of this.#early.splice(0)) this.#interpret(bytes, onDone);
    return this.#loaded;
  }

  #interpret(bytes: Buffer, onDone: () => void): void {
    for (let at = 0; at < bytes.length;) {
      const next = bytes.indexOf(ESC, at + PIECE_BYTES);
      const piece = bytes.subarray(at, next < 0 ? bytes.length : next);
      at += piece.length;
      this.#emulator.write(piece, () => {
        this.#interpreted += piece.length;
        this.#modes.feed(piece);
        if (next < 0) onDone();
      });
    }
  }

  resize({ cols, rows }: TerminalSize): void {
    this.size = { cols, rows };
    this.#loaded?.resize(cols, rows);
  }

  text(): Snapshot<{ output: string; cursor: { row: number; column: number } }> {
    return this.#snapshot(() => {
      const { active } = this.#emulator.buffer;
      const lines = Array.from({ length: this.#emulator.rows }, (_, row) =>
        active.getLine(active.baseY + row)?.translateToString(true),
      );
      return { output: lines.join("\n").replace(/\n+$/, ""), cursor: { row: active.cursorY, column: active.cursorX } };
    });
  }

  /** Output that draws it on any terminal, whatever that was showing. */
  redraw(scrollback = SCROLLBACK_LINES): Snapshot<{ drawing: string }> {
    return this.#snapshot(() => ({ drawing: draw(this.#emulator, this.#modes, scrollback) }));
  }

  caughtUp(): Promise<void> {
    return new Promise((resolve) => this.#emulator.write("", resolve));
  }

  /** Output that brings a new screen to this one's state, once the program has ended. */
  async save(): Promise<string> {
    clearTimeout(this.#loadTimer);
    if (!this.#loaded) return Buffer.concat(this.#early.map(({ bytes }) => bytes)).toString();
    await this.caughtUp();
    return (await this.redraw()).drawing;
  }

  /** Never includes output that is written after this call. */
  #snapshot<Result>(take: () => Result): Snapshot<Result> {
    const written = this.#written;
    return new Promise((resolve) => {
      let isTaken = false;
      const finish = (): void => {
        if (!isTaken) resolve({ ...take(), behind: written - this.#interpreted });
        isTaken = true;
        clearTimeout(timer);
      };
      const timer = setTimeout(finish, CATCH_UP_MS);
      this.#emulator.write("", finish);
    });
  }
}
