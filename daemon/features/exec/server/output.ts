import type { Duplex, Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { messageFrame, writeBytes } from "../../../base/frames.js";
import type { View } from "../../../base/schemas.js";
import { TextStream } from "../../../base/terminal-text/text-stream.js";
import { Tail } from "../ends.js";
import { ExecFrame, type OutputName } from "../frames.js";
import type { Recording } from "./saved-outputs.js";

/** After the shell exits, how long to read from a background process that still holds the pipe. */
const LINGER_MS = 150;
const LINGER_TICK_MS = 10;
/** More than a pipe and our own buffer can hold, so anything past it was written after the exit. */
const LINGER_BYTES = 4 * 1024 * 1024;
/** How stale held-back text, and the tail of bounded output, may be when a link is lost. */
const TAIL_FLUSH_MS = 1000;
const DISCARD_PAUSE_MS = 5;
const MAX_UNRECORDED_BYTES = 16 * 1024;

interface Options {
  /** The caller keeps only the two ends, so the middle is dropped here and never crosses the link. */
  maxBytes: number | undefined;
  view: View | undefined;
  recording: Recording | undefined;
}

/** Sends one of a command's output streams to its caller, with back-pressure. */
export class Output {
  readonly #ended: Promise<unknown>;
  #bytesRead = 0;
  #unrecorded: Buffer = Buffer.alloc(0);
  /** How much more is sent as it comes. */
  #liveBytes: number;
  readonly #text: TextStream | undefined;
  readonly #tail: Tail | undefined;
  #flushTimer: NodeJS.Timeout | undefined;
  readonly #onData = (chunk: Buffer): void => this.#take(chunk);
  readonly #onDrain = (): unknown => this.source.resume();

  constructor(
    private readonly name: OutputName,
    private readonly source: Readable,
    private readonly stream: Duplex,
    private readonly options: Options,
  ) {
    const { maxBytes = Infinity, view } = options;
    this.#liveBytes = maxBytes;
    this.#text = view === "text" ? new TextStream() : undefined;
    this.#tail = Number.isFinite(maxBytes) ? new Tail(Math.ceil(maxBytes / 2)) : undefined;
    this.#ended = new Promise((resolve) => source.once("end", resolve).once("close", resolve).on("error", resolve));
    source.on("data", this.#onData);
    stream.on("drain", this.#onDrain);
  }

  /** Call at the exit. Resolves when all that the command wrote has been sent. */
  async drain(): Promise<void> {
    if (!this.source.readableEnded) await this.#linger();
    this.#record(Buffer.alloc(0), true);
    if (this.#text) this.#send(Buffer.from(this.#text.end()));
    this.#flushTail();
  }

  /** Discards further output. Closing the pipe instead would kill a background process that still writes to it. */
  detach(): void {
    this.#record(Buffer.alloc(0), true);
    clearTimeout(this.#flushTimer);
    this.stream.off("drain", this.#onDrain);
    this.source.off("data", this.#onData);
    // The pause keeps a flood in the background from occupying the daemon.
    this.source.on("data", () => {
      this.source.pause();
      setTimeout(this.#onDrain, DISCARD_PAUSE_MS);
    });
    this.source.resume();
  }

  async #linger(): Promise<void> {
    const bytesAtExit = this.#bytesRead;
    let hasEnded = false;
    const ended = this.#ended.then(() => {
      hasEnded = true;
    });
    for (let waitedMs = 0; !hasEnded && waitedMs < LINGER_MS && this.#bytesRead - bytesAtExit <= LINGER_BYTES;) {
      await Promise.race([ended, sleep(LINGER_TICK_MS)]);
      // Time spent waiting for a slow caller does not count: the pipe may still hold the command's own output.
      if (!this.source.isPaused()) waitedMs += LINGER_TICK_MS;
    }
  }

  #take(chunk: Buffer): void {
    this.#bytesRead += chunk.length;
    if (this.options.recording) this.#record(chunk);
    this.#send(this.#text ? Buffer.from(this.#text.add(chunk)) : chunk);
    if (this.#text && !this.source.isPaused()) {
      // Drawing a chunk can take tens of milliseconds, and Node would read dozens in one turn of its loop.
      this.source.pause();
      setImmediate(this.#onDrain);
    }
    if (!this.#text && this.#liveBytes > 0) return;
    this.#flushTimer ??= setTimeout(() => {
      this.#flushTimer = undefined;
      if (this.#text) this.#send(Buffer.from(this.#text.flush()));
      if (!this.stream.writableNeedDrain) this.#flushTail();
    }, TAIL_FLUSH_MS);
  }

  /** Whole lines are recorded, so that the other stream does not land in the middle of one. */
  #record(chunk: Buffer, isLast = false): void {
    const bytes = this.#unrecorded.length > 0 ? Buffer.concat([this.#unrecorded, chunk]) : chunk;
    const lineEnd = bytes.lastIndexOf("\n") + 1;
    const end = isLast || bytes.length - lineEnd > MAX_UNRECORDED_BYTES ? bytes.length : lineEnd;
    this.#unrecorded = bytes.subarray(end);
    if (end > 0) this.options.recording?.add(bytes.subarray(0, end));
  }

  #send(bytes: Buffer): void {
    const live = bytes.subarray(0, Math.min(bytes.length, this.#liveBytes));
    this.#liveBytes -= live.length;
    if (live.length > 0 && this.stream.writable && !writeBytes(this.stream, ExecFrame[this.name], live))
      this.source.pause();
    if (live.length < bytes.length) this.#tail?.add(bytes.subarray(live.length));
  }

  #flushTail(): void {
    const bytes = this.#tail?.take();
    if (!this.#tail || !bytes?.length || !this.stream.writable) return;
    if (this.#tail.dropped > 0)
      this.stream.write(messageFrame(ExecFrame.skipped, { stream: this.name, bytes: this.#tail.dropped }));
    this.#tail.dropped = 0;
    writeBytes(this.stream, ExecFrame[this.name], bytes);
  }
}
