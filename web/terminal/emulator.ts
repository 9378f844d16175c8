/** xterm.js, set up for output that is not trusted. This file is loaded with the first terminal or log. */
import { FitAddon } from "@xterm/addon-fit";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { Terminal, type ITerminalOptions } from "@xterm/xterm";

export type { Terminal };

export interface Emulator {
  terminal: Terminal;
  /** Takes the size of its element. */
  fit(): void;
  /** Keeps its rows and columns, and makes its text smaller if that helps it to fit its element. */
  shrink(): void;
}

const HYPERLINK = 8;
/** Sequences that xterm.js carries out as many times as they say: repeat, scroll, insert or delete lines, and tab. */
const COUNTED = "bSTLMIZ";
/** No terminal has more columns. */
const MAX_COUNT = 1000;
const MIN_FONT_SIZE = 9;

export function createEmulator(element: HTMLElement, options: ITerminalOptions): Emulator {
  const style = getComputedStyle(element);
  const fontSize = parseFloat(style.fontSize);
  const terminal = new Terminal({
    fontFamily: style.fontFamily,
    fontSize,
    theme: { background: style.backgroundColor, foreground: style.color, selectionBackground: "#5b7cfa66" },
    minimumContrastRatio: 4.5,
    allowProposedApi: true,
    logLevel: "off",
    ...options,
  });
  const fitter = new FitAddon();
  terminal.loadAddon(fitter);
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = "11";
  // A link's text need not say where it leads.
  terminal.parser.registerOscHandler(HYPERLINK, () => true);
  for (const final of COUNTED) terminal.parser.registerCsiHandler({ final }, ([count]) => Number(count) > MAX_COUNT);
  terminal.attachCustomKeyEventHandler((event) => !isForBrowser(terminal, event));
  terminal.open(element);

  function shrink(): void {
    terminal.options.fontSize = fontSize;
    const room = fitter.proposeDimensions() ?? terminal;
    const scale = Math.min(room.cols / terminal.cols, room.rows / terminal.rows, 1);
    terminal.options.fontSize = Math.max(Math.floor(fontSize * scale), MIN_FONT_SIZE);
  }
  return { terminal, fit: () => fitter.fit(), shrink };
}

function isForBrowser(terminal: Terminal, { key, ctrlKey, shiftKey }: KeyboardEvent): boolean {
  if (terminal.options.disableStdin) return !(shiftKey && key.startsWith("Page"));
  return ctrlKey && key === "c" && terminal.hasSelection();
}
