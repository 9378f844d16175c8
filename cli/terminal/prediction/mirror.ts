import type { Terminal } from "@xterm/headless";
import type { TerminalSize } from "../../../daemon/features/terminals/api.js";
import { type Attributes, coreOf, createEmulator } from "../../../daemon/features/terminals/emulator.js";
import { type Cell, isNarrow, type Line } from "./line.js";

/** The screen as the program has drawn it, without predictions. */
export class Mirror {
  readonly #emulator: Terminal;

  constructor(size: TerminalSize) {
    this.#emulator = createEmulator(size);
  }

  write(output: Buffer): void {
    // The public `write` works later, and a prediction must go out with the output that it follows.
    coreOf(this.#emulator)._inputHandler.parse(output);
  }

  resize({ cols, rows }: TerminalSize): void {
    this.#emulator.resize(cols, rows);
  }

  get row(): number {
    return this.#emulator.buffer.active.cursorY;
  }

  get isFullScreen(): boolean {
    return this.#emulator.buffer.active.type === "alternate";
  }

  /** Line editors switch bracketed paste on while they read, and off before they run a command. */
  get hasLineEditor(): boolean {
    return this.#emulator.modes.bracketedPasteMode;
  }

  /** False inside a sequence or a character, and in modes where text would not print as itself. */
  get canDraw(): boolean {
    const { _inputHandler: input, _charsetService: charsets } = coreOf(this.#emulator);
    const isBetween = input._parser.currentState === 0 && !input._utf8Decoder.interim[0];
    // In origin mode xterm.js, as in VS Code, changes the row when the cursor moves sideways.
    const { insertMode, originMode } = this.#emulator.modes;
    return isBetween && !charsets.charset && !insertMode && !originMode && !input._curAttrData.isUnderline();
  }

  /** Whether the output ended with a character, which the next may ask the terminal to repeat. */
  get endsInText(): boolean {
    return coreOf(this.#emulator)._inputHandler._parser.precedingJoinState !== 0;
  }

  get line(): Line {
    const { baseY, cursorX: column, cursorY: row } = this.#emulator.buffer.active;
    const line = this.#emulator.buffer.active.getLine(baseY + row);
    const cells = Array.from({ length: this.#emulator.cols }, (_, at): Cell => {
      const cell = line?.getCell(at);
      if (!cell) return { text: "", style: "", isPlain: false };
      const text = cell.getChars();
      const isPlain =
        cell.getWidth() === 1 && !cell.isUnderline() && (text ? isNarrow(text) : textCodes(cell).length === 0);
      return { text, style: styleOf(cell), isPlain };
    });
    return { row, column, cells, pen: styleOf(coreOf(this.#emulator)._inputHandler._curAttrData) };
  }
}

function styleOf(of: Attributes): string {
  const background = of.isBgDefault() ? [] : [colour(40, of.getBgColorMode(), of.getBgColor())];
  return `\x1b[${[0, ...textCodes(of), ...background].join(";")}m`;
}

/** All but the background, which is the only thing that erasing a cell can give it. */
function textCodes(of: Attributes): (number | string)[] {
  return [
    of.isBold() && 1,
    of.isDim() && 2,
    of.isItalic() && 3,
    of.isBlink() && 5,
    of.isInverse() && 7,
    of.isInvisible() && 8,
    of.isStrikethrough() && 9,
    of.isOverline() && 53,
    !of.isFgDefault() && colour(30, of.getFgColorMode(), of.getFgColor()),
  ].flatMap((code) => code || []);
}

/** xterm.js's colour modes. Terminals brighten a bold colour only when it was given as one of the 16. */
const COLOURS = { of16: 0x1000000, of256: 0x2000000 };

function colour(base: number, mode: number, value: number): string {
  if (mode === COLOURS.of16) return String(value < 8 ? base + value : base + 60 + value - 8);
  if (mode === COLOURS.of256) return `${base + 8};5;${value}`;
  return `${base + 8};2;${value >> 16};${(value >> 8) & 0xff};${value & 0xff}`;
}
