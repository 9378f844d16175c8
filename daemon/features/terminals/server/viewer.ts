import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { messageFrame, parseMessage, writeBytes } from "../../../base/frames.js";
import type { Attach, TerminalSize } from "../api.js";
import { countIn, INPUT_CONFIRM_MS, TerminalFrame } from "../frames.js";
import type { Session } from "./session.js";

/** Bytes sent and not yet confirmed. The window follows the link's speed, so that little output is queued ahead of a Ctrl-C. */
const WINDOW = { least: 2048, first: 8192, most: 512 * 1024 };
/** The queueing delay that the window aims to stay under. */
const TARGET_DELAY_MS = 150;
/** A viewer that confirms nothing for this long has lost its link, and the program stops waiting for it. */
const STALL_MS = 2000;
/** A viewer further behind than this is given the screen in place of what it missed. */
const MAX_LAG_BYTES = 256 * 1024;
/** Time for an interrupted flood to run out of the kernel's buffers. */
const INTERRUPT_MS = 100;
const CTRL_C = 3;

/** How much input each viewer has delivered, across its connections. */
export interface ViewerState {
  input: number;
  socket: Socket;
}

/** One live connection to a terminal. */
export class Viewer {
  #sent = 0;
  #shown = 0;
  #window = WINDOW.first;
  #fastestMs = Infinity;
  /** The one piece of output whose round trip is being timed. */
  #timing: { sequence: number; at: number } | undefined;
  #isStalled = false;
  #isRedrawing = false;
  #stallTimer: NodeJS.Timeout | undefined;
  #inputAckTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly session: Session,
    private readonly state: ViewerState,
    private readonly socket: Socket,
    { after, cols, rows, watch }: Attach,
  ) {
    const send = (): void => this.#send();
    if (!watch) {
      session.watchers.add(this);
      session.isAwaitingViewer = false;
    }
    session.on("output", send).on("exit", send);
    socket.once("close", () => {
      clearTimeout(this.#stallTimer);
      session.watchers.delete(this);
      session.off("output", send).off("exit", send).updateFlow();
    });
    if (cols && rows) session.resize({ cols, rows });
    socket.write(messageFrame(TerminalFrame.received, { input: state.input }));
    if (after === undefined || after > session.history.end) void this.#redraw();
    else this.#continueFrom(after);
  }

  get isHoldingBack(): boolean {
    return !this.#isStalled && !this.#isRedrawing && this.#sent < this.session.history.end;
  }

  onFrame(type: number, payload: Buffer): void {
    if (type === TerminalFrame.input) this.#type(payload);
    if (type === TerminalFrame.shown) this.#confirm(countIn(parseMessage(payload), "sequence"));
    if (type === TerminalFrame.repaint) void this.#redraw(0, 0);
    if (type === TerminalFrame.resize) this.session.resize(readSize(parseMessage(payload)));
  }

  #type(bytes: Buffer): void {
    if (this.session.exitCode !== undefined || this.state.socket !== this.socket) return;
    this.session.type(bytes);
    this.state.input += bytes.length;
    this.#confirmInput();
    if (bytes.includes(CTRL_C) && this.isHoldingBack && this.#window < WINDOW.most / 8)
      void this.#redraw(INTERRUPT_MS, 0);
  }

  /** A viewer sends only a window ahead of this confirmation, so a program that is not reading holds a paste back. */
  #confirmInput(): void {
    if (this.#inputAckTimer) return;
    this.#inputAckTimer = setTimeout(() => {
      this.#inputAckTimer = undefined;
      if (!this.socket.writable) return;
      if (this.session.pty?.backlog.length) this.#confirmInput();
      else this.socket.write(messageFrame(TerminalFrame.received, { input: this.state.input }));
    }, INPUT_CONFIRM_MS);
  }

  #confirm(sequence: number): void {
    this.#shown = Math.min(Math.max(this.#shown, sequence), this.#sent);
    if (this.#timing && this.#shown >= this.#timing.sequence) {
      const ms = performance.now() - this.#timing.at;
      this.#fastestMs = Math.min(this.#fastestMs, ms);
      const factor = ms > this.#fastestMs + TARGET_DELAY_MS ? 0.6 : this.isHoldingBack ? 1.5 : 1;
      this.#window = Math.min(Math.max(Math.round(this.#window * factor), WINDOW.least), WINDOW.most);
      this.#timing = undefined;
    }
    clearTimeout(this.#stallTimer);
    this.#stallTimer = undefined;
    this.#isStalled = false;
    this.#send();
    this.session.updateFlow();
  }

  #send(): void {
    const { history, exitCode } = this.session;
    if (this.#isRedrawing || !this.socket.writable) return;
    const room = this.#window - (this.#sent - this.#shown);
    if (room > 0 && (this.#sent < history.start || history.end - this.#sent > MAX_LAG_BYTES)) {
      void this.#redraw();
      return;
    }
    const bytes = Buffer.from(history.slice(this.#sent, this.#sent + Math.max(room, 0)));
    if (bytes.length > 0) {
      writeBytes(this.socket, TerminalFrame.output, bytes);
      this.#sent += bytes.length;
      this.#timing ??= { sequence: this.#sent, at: performance.now() };
    }
    if (this.#sent === history.end && exitCode !== undefined)
      this.socket.end(messageFrame(TerminalFrame.exit, { exitCode }));
    if (this.#sent === history.end || this.#stallTimer) return;
    this.#stallTimer = setTimeout(() => {
      this.#isStalled = true;
      this.session.updateFlow();
    }, STALL_MS);
  }

  async #redraw(delayMs = 0, scrollback?: number): Promise<void> {
    if (this.#isRedrawing) return;
    this.#isRedrawing = true;
    this.session.updateFlow();
    if (delayMs > 0) await sleep(delayMs);
    const sequence = this.session.history.settled;
    const { drawing, behind } = await this.session.screen.redraw(scrollback);
    if (!this.socket.writable) return;
    writeBytes(this.socket, TerminalFrame.redraw, Buffer.from(drawing));
    this.#isRedrawing = false;
    this.#continueFrom(Math.max(sequence - behind, 0));
  }

  #continueFrom(sequence: number): void {
    this.#sent = sequence;
    this.#shown = sequence;
    this.#timing = undefined;
    this.socket.write(messageFrame(TerminalFrame.position, { sequence }));
    this.#send();
    this.session.updateFlow();
  }
}

export function readSize(message: unknown): TerminalSize {
  const clamp = (field: string, least: number, most: number): number =>
    Math.min(Math.max(countIn(message, field), least), most);
  return { cols: clamp("cols", 2, 1000), rows: clamp("rows", 1, 500) };
}
