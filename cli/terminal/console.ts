import { spawnSync } from "node:child_process";
import { writeSync } from "node:fs";
import { constants } from "node:os";
import { printable } from "../../daemon/base/text.js";
import type { TerminalSize } from "../../daemon/features/terminals/api.js";
import { TerminalModes } from "../../daemon/features/terminals/modes.js";
import { write } from "../output.js";
import { LocalEcho, type Predict } from "./prediction/local-echo.js";

/** Ends any open sequence. */
const CANCEL = "\x18";
/** Colours, an open hyperlink and the margins, as a shell expects them. */
const RESET = "\x1b[0m\x1b]8;;\x1b\\\x1b7\x1b[r\x1b8";
const SAVE_TITLE = "\x1b[22;0t";
const RESTORE_TITLE = "\x1b[23;0t";
/** Those that end a process unless it catches them. */
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR2", "SIGALRM"] as const;

/** The terminal that the person is sitting at. */
export class Console {
  readonly isInteractive = process.stdin.isTTY && process.stdout.isTTY;
  /** Absent when echo is not to be predicted. */
  readonly echo: LocalEcho | undefined;
  #isTaken = false;
  readonly #modes = new TerminalModes();

  constructor(predict: Predict = "auto") {
    const { cols, rows } = this.size;
    if (predict === "off" || !this.isInteractive || !cols || !rows) return;
    this.echo = new LocalEcho(predict, { cols, rows }, (output) => write(process.stdout, output));
  }

  get size(): Partial<TerminalSize> {
    const { columns, rows } = process.stdout;
    return process.stdout.isTTY && columns > 1 && rows > 0
      ? { cols: Math.min(columns, 1000), rows: Math.min(rows, 500) }
      : {};
  }

  /** Raw mode, until `restore` or any way out of the process that can be caught. */
  take(): void {
    if (!process.stdin.isTTY && !process.stdout.isTTY) return;
    this.#isTaken = true;
    process.once("exit", () => this.restore());
    for (const signal of SIGNALS) process.once(signal, () => process.exit(128 + constants.signals[signal]));
    if (process.stdout.isTTY) write(process.stdout, SAVE_TITLE);
    if (!process.stdin.isTTY) return;
    process.stdin.setRawMode(true);
    // Node's raw mode still turns LF into CR LF, which misplaces the cursor of a full-screen program.
    if (process.platform !== "win32") spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  }

  restore(): void {
    if (!this.#isTaken) return;
    this.#isTaken = false;
    try {
      this.echo?.stop();
      if (process.stdout.isTTY) writeSync(1, CANCEL + this.#modes.off() + RESET + RESTORE_TITLE);
      if (process.stdin.isTTY) process.stdin.setRawMode(false);
    } catch {
      // The terminal has hung up.
    }
  }

  /** Calls `onShown` once the bytes have left this process. */
  show(bytes: Buffer, onShown: () => void): void {
    if (process.stdout.isTTY) this.#modes.feed(bytes);
    if (write(process.stdout, this.echo?.output(bytes) ?? bytes)) onShown();
    else process.stdout.once("drain", onShown);
  }

  /** On the top line of the screen, until the next redraw. */
  notice(text: string): void {
    const line = `mesh: ${printable(text)}`;
    if (!this.isInteractive) write(process.stderr, `${line}\n`);
    else write(process.stdout, `\x18\x1b7\x1b[H\x1b[0;7m${line.slice(0, process.stdout.columns)}\x1b[K\x1b[0m\x1b8`);
  }
}
