/** xterm.js, set up for output that is not trusted. This file is loaded with the first terminal or log. */
import { FitAddon } from "@xterm/addon-fit";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { Terminal, type ITerminalOptions } from "@xterm/xterm";

export type { Terminal };

export interface Emulator {
  terminal: Terminal;
  /** Takes the size of its element. */
  fit(): void;
}

const HYPERLINK = 8;

export function createEmulator(element: HTMLElement, options: ITerminalOptions): Emulator {
  const style = getComputedStyle(element);
  const terminal = new Terminal({
    fontFamily: style.fontFamily,
    fontSize: parseFloat(style.fontSize),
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
  terminal.attachCustomKeyEventHandler((event) => !isForBrowser(terminal, event));
  terminal.open(element);
  return { terminal, fit: () => fitter.fit() };
}

function isForBrowser(terminal: Terminal, { key, ctrlKey, shiftKey }: KeyboardEvent): boolean {
  if (terminal.options.disableStdin) return !(shiftKey && key.startsWith("Page"));
  return ctrlKey && key === "c" && terminal.hasSelection();
}
