/** xterm.js, with tmux's widths, and with no sequence that can cost more than a screenful of work. */
import { createRequire } from "node:module";
import type { IBufferCell, IFunctionIdentifier, Terminal } from "@xterm/headless";
import type { TerminalSize } from "./api.js";
import { joins, MAX_CELL_LENGTH, widthOf } from "../../base/terminal-text/widths.js";

export const SCROLLBACK_LINES = 500;
/** Palette entries and hyperlinks: no part of the screen's text, and kept by xterm.js without bound. */
const UNUSED_COMMANDS = [4, 8, 104];

interface Line {
  isWrapped: boolean;
  getWidth(column: number): number;
  getString(column: number): string;
  addCodepointToCell(column: number, code: number, width: number): void;
}

export interface Grid {
  x: number;
  y: number;
  ybase: number;
  savedX: number;
  savedY: number;
  scrollTop: number;
  scrollBottom: number;
  lines: { length: number; get(row: number): Line | undefined };
}

interface Parameters {
  params: Int32Array | number[];
}

export type Attributes = Omit<IBufferCell, "getWidth" | "getChars" | "getCode">;

/** What xterm.js has but does not declare. Its version is pinned for this. */
interface Core {
  buffer: Grid;
  buffers: { normal: Grid; alt: Grid };
  registerCsiHandler(id: IFunctionIdentifier, handler: (parameters: Parameters) => boolean): unknown;
  _charsetService: { charset: unknown };
  _inputHandler: {
    _curAttrData: Attributes;
    _parser: { currentState: number; precedingJoinState: number };
    _utf8Decoder: { interim: Uint8Array };
    parse(data: Uint8Array | string): void;
    print(codes: Uint32Array, start: number, end: number): void;
    backspace(): boolean;
    eraseInDisplay(parameters: Parameters): boolean;
  };
}

export function coreOf(emulator: Terminal): Core {
  return (emulator as unknown as { _core: Core })._core;
}

export function createEmulator(size: TerminalSize): Terminal {
  // It is a bundle whose exports Node cannot see from an import.
  const xterm = createRequire(import.meta.url)("@xterm/headless") as { Terminal: typeof Terminal };
  const options = { ...size, scrollback: SCROLLBACK_LINES, allowProposedApi: true, logLevel: "off" } as const;
  const emulator = new xterm.Terminal(options);
  for (const command of UNUSED_COMMANDS) emulator.parser.registerOscHandler(command, () => true);
  useWidths(emulator);
  limitCounts(emulator);
  fixLastColumn(emulator);
  surviveFailures(emulator);
  return emulator;
}

function useWidths(emulator: Terminal): void {
  // A character's properties hold its width from their second bit.
  emulator.unicode.register({ version: "tmux", wcwidth: widthOf, charProperties: (code) => widthOf(code) << 1 });
  emulator.unicode.activeVersion = "tmux";

  // xterm.js would give a mark a cell of its own after any escape sequence, and lets a cell grow without end.
  const core = coreOf(emulator);
  const print = core._inputHandler.print.bind(core._inputHandler);
  core._inputHandler.print = (codes, start, end) => {
    let printed = start;
    for (let at = start; at < end; at++) {
      const code = codes[at] ?? 0;
      if (code < 0x80) continue;
      if (printed < at) print(codes, printed, at);
      printed = at;
      const { x, y, ybase, lines } = core.buffer;
      const line = lines.get(ybase + y);
      const column = x > 1 && line?.getWidth(x - 1) === 0 ? x - 2 : x - 1;
      const cell = line && column >= 0 ? line.getString(column) : "";
      if (!joins(code, cell)) continue;
      printed++;
      if (column < 0 || cell.length >= MAX_CELL_LENGTH) continue;
      if (cell === "") line?.addCodepointToCell(column, 0x20, 0);
      line?.addCodepointToCell(column, code, 0);
    }
    if (printed < end) print(codes, printed, end);
  };
}

/** xterm.js repeats these as often as it is told. */
function limitCounts(emulator: Terminal): void {
  const core = coreOf(emulator);
  const limit = (finals: string, most: () => number): void => {
    for (const final of finals) {
      core.registerCsiHandler({ final }, ({ params }) => {
        params[0] = Math.min(params[0] ?? 0, most());
        return most() <= 0;
      });
    }
  };
  limit("STLM", () => emulator.rows);
  limit("IZ", () => emulator.cols);
  // As in tmux, a repeated character stops at the edge.
  limit("b", () => emulator.cols - core.buffer.x);
}

function fixLastColumn(emulator: Terminal): void {
  const core = coreOf(emulator);
  const input = core._inputHandler;
  // After a full row the cursor is past the last column, and tmux counts a move to the left from there.
  input.backspace = () => {
    const { buffer } = core;
    if (buffer.x > 0) buffer.x--;
    else if (buffer.y > 0 && buffer.lines.get(buffer.ybase + buffer.y)?.isWrapped) {
      buffer.y--;
      buffer.x = emulator.cols - 1;
    }
    return true;
  };
  core.registerCsiHandler({ final: "D" }, ({ params }) => {
    core.buffer.x = Math.max(core.buffer.x - (params[0] || 1), 0);
    return true;
  });
  // xterm.js throws when the screen is erased up to its very last cell.
  const erase = ({ params }: Parameters): boolean => {
    const { x, y } = core.buffer;
    return (
      params[0] === 1 && x + 1 >= emulator.cols && y + 1 === emulator.rows && input.eraseInDisplay({ params: [2] })
    );
  };
  for (const prefix of ["", "?"]) core.registerCsiHandler({ prefix, final: "J" }, erase);
}

/** After an exception xterm.js would never take output again, and the program would wait for it for ever. */
function surviveFailures(emulator: Terminal): void {
  const input = coreOf(emulator)._inputHandler;
  const parse = input.parse.bind(input);
  input.parse = (data) => {
    try {
      parse(data);
    } catch {
      // The screen misses the rest of this piece. The history has it.
    }
  };
}
