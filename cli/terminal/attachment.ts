import { randomUUID } from "node:crypto";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { MeshError } from "../../daemon/base/errors.js";
import { messageFrame, parseMessage, readFrames, writeBytes } from "../../daemon/base/frames.js";
import { isTransient } from "../../daemon/base/retry.js";
import type { DaemonClient } from "../../daemon/client/client.js";
import { countIn, TerminalFrame } from "../../daemon/features/terminals/frames.js";
import { Outage } from "../outage.js";
import type { Console } from "./console.js";
import { EscapeKeys } from "./escape-keys.js";

/** Input kept until the terminal confirms it. Past this, reading stops. */
const MAX_UNCONFIRMED = 128 * 1024;
/** Output is confirmed this often, or after a moment, so that a keystroke's echo costs no extra packet. */
const CONFIRM = { bytes: 1024, ms: 100 };
/** Typing that goes unanswered this long is worth a word, well before the link is given up. */
const SILENCE_MS = 3000;
/** A try that took longer than this spanned a sleep, which is not counted as waiting. */
const LONGEST_TRY_MS = 3000;
const CTRL_D = Buffer.of(4);

/** Undefined when the person detached. */
export type Ending = { exitCode: number } | undefined;

export interface Target {
  machine: string;
  terminal: string;
  label: string;
  /** How long to wait for a lost link. Without it, until the person gives up. */
  reconnectSec?: number;
}

/**
 * A person's connection to one terminal. A terminal outlives both daemons, which a resumable stream does not, so this
 * attaches anew whenever its stream ends. Both directions are counted, so it goes on exactly where it stopped.
 */
export class Attachment {
  readonly #viewer = randomUUID();
  #stream: Duplex | undefined;
  #unconfirmed = Buffer.alloc(0);
  #confirmed = 0;
  #isAttached = false;
  #waitedMs = 0;
  #isNoticeShown = false;
  #confirmedOutput = 0;
  #confirmTimer: NodeJS.Timeout | undefined;
  #silenceTimer: NodeJS.Timeout | undefined;
  #end: (ending: Ending) => void = () => {};
  #hasEnded = false;
  readonly #outage: Outage;

  /** `sequence` is the output already shown: 0 for a new terminal, undefined to have the screen redrawn. */
  constructor(
    private readonly client: DaemonClient,
    private readonly console: Console,
    private readonly target: Target,
    private sequence: number | undefined,
  ) {
    this.#outage = new Outage(target.label, (cause) => this.#notice(`${cause}; reconnecting.`));
    if (console.echo) console.echo.onRepaint = () => this.#stream?.write(messageFrame(TerminalFrame.repaint));
  }

  async run(): Promise<Ending> {
    const ended = new Promise<Ending>((resolve) => (this.#end = resolve));
    const keys = new EscapeKeys();
    process.stdin.on("data", (typed: Buffer) => {
      const { bytes, wantsDetach } = process.stdin.isTTY ? keys.filter(typed) : { bytes: typed, wantsDetach: false };
      this.#type(bytes);
      if (wantsDetach) this.#end(undefined);
    });
    process.stdin.on("end", () => this.#type(CTRL_D)).on("error", () => this.#end(undefined));
    process.stdout.on("resize", () => {
      const { cols, rows } = this.console.size;
      if (!cols || !rows) return;
      this.console.echo?.resize({ cols, rows });
      this.#stream?.write(messageFrame(TerminalFrame.resize, { cols, rows }));
    });
    try {
      return await Promise.race([ended, this.#stayConnected()]);
    } finally {
      this.#hasEnded = true;
      clearTimeout(this.#confirmTimer);
      clearTimeout(this.#silenceTimer);
      this.#stream?.end().resume();
      this.console.restore();
      process.stdin.destroy();
    }
  }

  async #stayConnected(): Promise<undefined> {
    for (let isFirst = true; !this.#hasEnded; isFirst = false) {
      let failure: unknown;
      const triedAt = performance.now();
      try {
        await this.#connect();
      } catch (error) {
        if (!isTransient(error) || (isFirst && this.sequence === undefined)) throw error;
        failure = error;
      }
      if (this.#hasEnded) return;
      await sleep(100);
      if (failure) this.#waitedMs += Math.min(performance.now() - triedAt, LONGEST_TRY_MS);
      if (!this.#hasEnded) this.#waitOrGiveUp(failure);
    }
  }

  #waitOrGiveUp(failure: unknown): void {
    const { label, terminal, reconnectSec = Infinity } = this.target;
    if (this.#waitedMs < reconnectSec * 1000) return this.#outage.note(failure);
    throw new MeshError("link_lost", `Lost contact with ${label}. The terminal may still be running.`, {
      suggestion: `To go back: mesh terminal attach ${terminal}`,
    });
  }

  /** Returns when the stream ends. */
  async #connect(): Promise<void> {
    const { machine, terminal } = this.target;
    const opening = messageFrame(TerminalFrame.attach, {
      viewer: this.#viewer,
      after: this.sequence,
      ...this.console.size,
    });
    this.console.echo?.connecting();
    const stream = await this.client.stream("GET /v1/terminals/:terminal/attach", { terminal }, { machine, opening });
    try {
      if (this.#hasEnded) return;
      this.#stream = stream;
      await new Promise((resolve, reject) => {
        stream.on("end", resolve).on("close", resolve);
        readFrames(stream, (type, payload) => this.#onFrame(type, payload), reject);
      });
    } finally {
      stream.destroy();
      this.#stream = undefined;
      this.#isAttached = false;
    }
  }

  #onFrame(type: number, payload: Buffer): void {
    if (this.#hasEnded) return;
    if (type === TerminalFrame.output) {
      const sequence = (this.sequence ?? 0) + payload.length;
      this.sequence = sequence;
      this.console.show(payload, () => this.#confirmOutput(sequence));
    } else if (type === TerminalFrame.redraw) {
      // Should the link go halfway through, the next one must draw it all again.
      this.sequence = undefined;
      this.console.show(payload, () => {});
    } else if (type === TerminalFrame.position) {
      this.sequence = countIn(parseMessage(payload), "sequence");
      this.#confirmedOutput = this.sequence;
    } else if (type === TerminalFrame.received) {
      this.#onReceived(countIn(parseMessage(payload), "input"));
    } else if (type === TerminalFrame.exit) {
      this.#hasEnded = true;
      this.#end({ exitCode: countIn(parseMessage(payload), "exitCode") });
    } else if (type === TerminalFrame.error) {
      throw MeshError.fromDetail(parseMessage(payload));
    }
  }

  #onReceived(count: number): void {
    this.#unconfirmed = this.#unconfirmed.subarray(Math.max(0, count - this.#confirmed));
    this.#confirmed = count;
    this.console.echo?.received(count);
    clearTimeout(this.#silenceTimer);
    this.#silenceTimer = undefined;
    if (this.#unconfirmed.length < MAX_UNCONFIRMED) process.stdin.resume();
    if (!this.#isAttached && this.#stream && this.#unconfirmed.length > 0)
      writeBytes(this.#stream, TerminalFrame.input, this.#unconfirmed);
    this.#isAttached = true;
    this.#waitedMs = 0;
    if (this.#isNoticeShown && this.console.isInteractive) this.#stream?.write(messageFrame(TerminalFrame.repaint));
    this.#isNoticeShown = false;
    this.#outage.end();
  }

  #type(bytes: Buffer): void {
    if (bytes.length === 0) return;
    this.console.echo?.type(bytes);
    this.#unconfirmed = Buffer.concat([this.#unconfirmed, bytes]);
    if (this.#unconfirmed.length >= MAX_UNCONFIRMED) process.stdin.pause();
    if (!this.#isAttached || !this.#stream) return;
    writeBytes(this.#stream, TerminalFrame.input, bytes);
    if (this.#silenceTimer || !this.console.isInteractive) return;
    this.#silenceTimer = setTimeout(() => {
      if (!this.#isNoticeShown) this.#notice(`No answer from ${this.target.label}; still trying.`);
    }, SILENCE_MS);
  }

  #confirmOutput(sequence: number): void {
    const confirm = (): void => {
      this.#confirmedOutput = sequence;
      this.#stream?.write(messageFrame(TerminalFrame.shown, { sequence }));
    };
    clearTimeout(this.#confirmTimer);
    if (sequence - this.#confirmedOutput >= CONFIRM.bytes) confirm();
    else this.#confirmTimer = setTimeout(confirm, CONFIRM.ms);
  }

  #notice(text: string): void {
    this.console.notice(`${text} Enter ~ . gives up.`);
    this.#isNoticeShown = true;
  }
}
