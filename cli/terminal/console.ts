/* eslint-disable no-control-regex -- escape sequences are the subject */
import { spawnSync } from "node:child_process";
import { writeSync } from "node:fs";
import { constants } from "node:os";
import type { TerminalSize } from "../../daemon/api/routes/terminals.js";
import { printable } from "../../daemon/api/text.js";
import { write } from "../output.js";

/** Colours, the cursor, the keypad, the mouse, focus reports, pasting and margins, all as a shell expects them. */
const RESET =
  "\x18\x1b[0m\x1b[?25h\x1b[?1l\x1b>\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?7h\x1b7\x1b[r\x1b8";
const ALTERNATE_SCREEN = /\x1b\[\?(?:1049|1047|47)([hl])/g;

/** The terminal that the person is sitting at. */
export class Console {
  readonly isInteractive = process.stdin.isTTY && process.stdout.isTTY;
  #isTaken = false;
  #isOnAlternateScreen = false;
  #tail = "";

  get size(): Partial<TerminalSize> {
    const { columns, rows } = process.stdout;
    return process.stdout.isTTY && columns > 1 && rows > 0
      ? { cols: Math.min(columns, 1000), rows: Math.min(rows, 500) }
      : {};
  }

  /** Raw mode, until `restore` or any way out of the process that can be caught. */
  take(): void {
    if (!process.stdin.isTTY) return;
    this.#isTaken = true;
    process.stdin.setRawMode(true);
    // Node's raw mode still turns LF into CR LF, which misplaces the cursor of a full-screen program.
    if (process.platform !== "win32") spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
    process.once("exit", () => this.restore());
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const)
      process.once(signal, () => process.exit(128 + constants.signals[signal]));
  }

  restore(): void {
    if (!this.#isTaken) return;
    this.#isTaken = false;
    try {
      if (process.stdout.isTTY) writeSync(1, (this.#isOnAlternateScreen ? "\x1b[?1049l" : "") + RESET);
      process.stdin.setRawMode(false);
    } catch {
      // The terminal has hung up.
    }
  }

  /** Calls `onShown` once the bytes have left this process. */
  show(bytes: Buffer, onShown: () => void): void {
    const text = this.#tail + bytes.toString("latin1");
    for (const [, state] of text.matchAll(ALTERNATE_SCREEN)) this.#isOnAlternateScreen = state === "h";
    this.#tail = text.slice(-8);
    if (write(process.stdout, bytes)) onShown();
    else process.stdout.once("drain", onShown);
  }

  /** On the top line of the screen, until the next redraw. */
  notice(text: string): void {
    const line = `mesh: ${printable(text)}`;
    if (!this.isInteractive) return void write(process.stderr, `${line}\n`);
    write(process.stdout, `\x18\x1b7\x1b[H\x1b[0;7m${line.slice(0, process.stdout.columns)}\x1b[K\x1b[0m\x1b8`);
  }
}
