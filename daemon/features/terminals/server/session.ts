import { EventEmitter } from "node:events";
import { MeshError } from "../../../base/errors.js";
import { MAX_INPUT_BYTES } from "../../../base/limits.js";
import type { Pty } from "../../../platform/pty.js";
import type { TerminalSize } from "../api.js";
import { History } from "./history.js";
import { LineLimit } from "./line-limit.js";
import { Screen } from "./screen.js";

/** Keeps the screen within a moment of the program. */
const MAX_SCREEN_BACKLOG = 128 * 1024;

/** One terminal: its program, its output so far and its screen. */
export class Session extends EventEmitter<{ output: []; exit: []; resize: [] }> {
  readonly screen: Screen;
  /** The program waits for a live viewer that is holding back. */
  readonly watchers = new Set<{ readonly isHoldingBack: boolean }>();
  /** Absent when a finished terminal is being read again. */
  pty: Pty | undefined;
  exitCode: number | undefined;
  outputAt = -Infinity;
  /** A viewer is on its way, and must miss nothing. */
  isAwaitingViewer = false;
  /** The latest write, and where the output stood. It is held only in memory, to recognise its echo. */
  lastWrite: { sequence: number; text: string } | undefined;
  readonly #lineLimit = new LineLimit();

  constructor(
    size: TerminalSize,
    readonly history = new History(),
  ) {
    super();
    this.setMaxListeners(0);
    this.screen = new Screen(size, (answer) => {
      // A viewer's own terminal answers the program's queries.
      if (this.watchers.size === 0 && !this.isAwaitingViewer && this.#hasRoom(0)) this.pty?.write(Buffer.from(answer));
    });
  }

  onOutput(bytes: Buffer): void {
    const { history } = this;
    const from = history.settled;
    history.append(bytes);
    this.outputAt = performance.now();
    this.emit("output");
    this.screen.write(Buffer.from(history.slice(from, history.settled)), () => this.updateFlow());
    this.updateFlow();
  }

  onExit(exitCode: number): void {
    this.exitCode = exitCode;
    this.history.settled = this.history.end;
    this.emit("exit");
  }

  /** For a program's input. A person who types too long a line sees it stop, but a program would not. */
  write(bytes: Buffer): void {
    this.#lineLimit.check(bytes, () => this.pty?.isCanonical() ?? false);
    this.type(bytes);
    this.lastWrite = { sequence: this.history.settled, text: bytes.toString() };
  }

  type(bytes: Buffer): void {
    if (this.exitCode !== undefined)
      throw new MeshError("terminal_ended", `The terminal's program has exited with ${this.exitCode}.`);
    if (!this.#hasRoom(bytes.length)) {
      const message = `The terminal holds at most ${MAX_INPUT_BYTES} bytes of unread input. None of this was sent.`;
      throw new MeshError("too_large", message);
    }
    this.pty?.write(bytes);
  }

  resize(size: TerminalSize): void {
    if (this.exitCode !== undefined) return;
    this.pty?.resize(size.cols, size.rows);
    this.screen.resize(size);
    this.emit("resize");
  }

  /** The program goes at the pace of its fastest viewer, as over ssh, and at its own when it has none. */
  updateFlow(): void {
    const isHeld =
      this.watchers.size > 0 ? [...this.watchers].every((watcher) => watcher.isHoldingBack) : this.isAwaitingViewer;
    this.pty?.setPaused(isHeld || this.screen.backlog > MAX_SCREEN_BACKLOG);
  }

  #hasRoom(bytes: number): boolean {
    return (this.pty?.backlog.length ?? 0) + bytes <= MAX_INPUT_BYTES;
  }
}
