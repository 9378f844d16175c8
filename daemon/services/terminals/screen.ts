import { createRequire } from "node:module";
import type { SerializeAddon as Serializer } from "@xterm/addon-serialize";
import type { Terminal as Emulator } from "@xterm/headless";
import type { TerminalSize } from "../../api/routes/terminals.js";

// Both are bundles whose exports Node cannot see from an import.
const require = createRequire(import.meta.url);
const { Terminal } = require("@xterm/headless") as { Terminal: typeof Emulator };
const { SerializeAddon } = require("@xterm/addon-serialize") as { SerializeAddon: typeof Serializer };

const SCROLLBACK_LINES = 500;

/** What a person would see now. */
export class Screen {
  /** Bytes written and not yet interpreted. */
  backlog = 0;
  readonly #emulator: Emulator;
  readonly #serializer = new SerializeAddon();
  /** Private modes that a redraw must restore, and that the serializer does not. */
  readonly #modes = new Map<number, "h" | "l">();

  /** `onAnswer` gets the terminal's answers to a program's questions, such as where the cursor is. */
  constructor(size: TerminalSize, onAnswer: (answer: string) => void) {
    this.#emulator = new Terminal({ ...size, scrollback: SCROLLBACK_LINES, allowProposedApi: true, logLevel: "off" });
    this.#emulator.loadAddon(this.#serializer);
    this.#emulator.onData(onAnswer);
    for (const final of ["h", "l"] as const) {
      this.#emulator.parser.registerCsiHandler({ prefix: "?", final }, (modes) => {
        // The cursor's visibility, and the mouse's encoding.
        for (const mode of [25, 1006]) if (modes.includes(mode)) this.#modes.set(mode, final);
        return false;
      });
    }
  }

  get size(): TerminalSize {
    return { cols: this.#emulator.cols, rows: this.#emulator.rows };
  }

  write(bytes: Buffer, onDone: () => void): void {
    this.backlog += bytes.length;
    this.#emulator.write(bytes, () => {
      this.backlog -= bytes.length;
      onDone();
    });
  }

  resize({ cols, rows }: TerminalSize): void {
    this.#emulator.resize(cols, rows);
  }

  text(): Promise<{ output: string; cursor: { row: number; column: number } }> {
    return this.#whenCurrent(() => {
      const { active } = this.#emulator.buffer;
      const lines = Array.from({ length: this.#emulator.rows }, (_, row) =>
        active.getLine(active.baseY + row)?.translateToString(true),
      );
      return { output: lines.join("\n").replace(/\n+$/, ""), cursor: { row: active.cursorY, column: active.cursorX } };
    });
  }

  /** Output that draws it on any terminal, whatever that was showing. */
  redraw(scrollback = SCROLLBACK_LINES): Promise<string> {
    return this.#whenCurrent(() => {
      const modes = [...this.#modes].map(([mode, final]) => `\x1b[?${mode}${final}`).join("");
      // Cancel any open sequence, leave the alternate screen, reset the margins and colours, and clear.
      return `\x18\x1b[?1049l\x1b[r\x1b[0m\x1b[H\x1b[2J${this.#serializer.serialize({ scrollback })}${modes}`;
    });
  }

  /** Looks after exactly what has been written so far. */
  #whenCurrent<T>(look: () => T): Promise<T> {
    return new Promise((resolve) => this.#emulator.write("\0", () => resolve(look())));
  }
}
