/** Output that brings any terminal to the state of an emulator. */
import { createRequire } from "node:module";
import type { SerializeAddon as Serializer } from "@xterm/addon-serialize";
import type { ITerminalAddon, Terminal } from "@xterm/headless";
import type { TerminalModes } from "../modes.js";
import { coreOf, type Grid } from "../emulator.js";

const ENTER_ALTERNATE = "\x1b[?1049h";

export function draw(emulator: Terminal, modes: TerminalModes, scrollback: number): string {
  const { buffer, buffers } = coreOf(emulator);
  for (const grid of [buffers.normal, buffers.alt]) endBrokenWraps(grid, emulator.cols);
  // The add-on is typed for the browser's terminal, and works with the headless one too.
  const { SerializeAddon } = createRequire(import.meta.url)("@xterm/addon-serialize") as {
    SerializeAddon: new () => ITerminalAddon & Pick<Serializer, "serialize">;
  };
  const serializer = new SerializeAddon();
  serializer.activate(emulator);
  const [normal = "", alternate] = serializer.serialize({ scrollback, excludeModes: true }).split(ENTER_ALTERNATE);
  // Cancel any open sequence, switch everything off, reset the margins and colours, and clear.
  let drawing = `\x18${modes.offFromAnywhere()}\x1b[r\x1b[0m\x1b[H\x1b[2J${normal}${modes.keyboardOn("normal")}`;
  if (alternate !== undefined) {
    drawing += `\x1b[0m${toSavedCursor(buffers.normal)}${ENTER_ALTERNATE}${alternate}${modes.keyboardOn("alternate")}`;
  }
  return `${drawing}${toSavedCursor(buffer)}\x1b7${placeCursor(emulator)}${modes.on()}`;
}

/** The serializer misplaces the rows after a wrap that has since been erased on either side. */
function endBrokenWraps({ lines }: Grid, cols: number): void {
  for (let row = 1; row < lines.length; row++) {
    const above = lines.get(row - 1);
    const line = lines.get(row);
    if (!above || !line?.isWrapped) continue;
    const isFilled = (column: number): boolean => above.getString(column) !== "" || above.getWidth(column) === 0;
    const isFull = isFilled(cols - 1) || (line.getWidth(0) === 2 && isFilled(cols - 2));
    line.isWrapped = isFull && line.getString(0) !== "";
  }
}

function toSavedCursor({ savedX, savedY, ybase }: Grid): string {
  return moveTo(Math.max(savedY - ybase, 0), savedX);
}

/** Margins and origin mode each send the cursor home, so they come first. */
function placeCursor(emulator: Terminal): string {
  const { x, y, ybase, lines, scrollTop, scrollBottom } = coreOf(emulator).buffer;
  const { originMode } = emulator.modes;
  const hasMargins = scrollTop > 0 || scrollBottom < emulator.rows - 1;
  const margins = (hasMargins ? `\x1b[${scrollTop + 1};${scrollBottom + 1}r` : "") + (originMode ? "\x1b[?6h" : "");
  const row = originMode ? y - scrollTop : y;
  const line = lines.get(ybase + y);
  if (x < emulator.cols || !line) return margins + moveTo(row, x);
  // Only printing puts the cursor past the last column.
  const last = line.getWidth(x - 1) === 0 ? x - 2 : x - 1;
  return margins + moveTo(row, last) + (line.getString(last) || " ");
}

function moveTo(row: number, column: number): string {
  return `\x1b[${row + 1};${column + 1}H`;
}
