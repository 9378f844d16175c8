import type { Duplex, Readable } from "node:stream";
import { messageFrame, writeBytes } from "../../../base/frames.js";
import { Tail } from "../ends.js";
import { ExecFrame, type OutputName } from "../frames.js";

/** After the shell exits, how long to listen to something that it left holding the pipe. */
const LINGER_MS = 150;
const LINGER_TICK_MS = 10;
/** More than a pipe and our own buffer can hold, so anything past it was written after the exit. */
const LINGER_BYTES = 4 * 1024 * 1024;
/** How stale the tail of bounded output may be when a link is lost. */
const TAIL_FLUSH_MS = 1000;

/** Sends one of a command's output streams to its caller, with back-pressure. */
export class Output {
  readonly #ended: Promise<void>;
  #bytes = 0;
  readonly #tail: Tail | undefined;
  #flushTimer: NodeJS.Timeout | undefined;
  readonly #onData = (chunk: Buffer): void => this.#take(chunk);
  readonly #onDrain = (): void => void this.source.resume();

  /** With `maxBytes` the caller keeps only the two ends, so the middle is dropped here and never crosses the link. */
  constructor(
    private readonly name: OutputName,
    private readonly source: Readable,
    private readonly stream: Duplex,
    private readonly maxBytes = Infinity,
  ) {
    this.#tail = Number.isFinite(maxBytes) ? new Tail(Math.ceil(maxBytes / 2)) : undefined;
    this.#ended = new Promise((resolve) =>
      source
        .once("end", resolve)
        .once("close", resolve)
        .on("error", () => resolve()),
    );
    source.on("data", this.#onData);
    stream.on("drain", this.#onDrain);
  }

  /** Call at the exit. Resolves when all that the command wrote has been sent. */
  async drain(): Promise<void> {
    if (!this.source.readableEnded) await this.#linger();
    this.#flushTail();
  }

  /** What is left in the background may go on writing. Closing the pipe would kill it, so its output is thrown away. */
  detach(): void {
    clearTimeout(this.#flushTimer);
    this.stream.off("drain", this.#onDrain);
    discard(this.source.off("data", this.#onData));
  }

  async #linger(): Promise<void> {
    const bytesAtExit = this.#bytes;
    let timer: NodeJS.Timeout | undefined;
    const lingered = new Promise<void>((resolve) => {
      let listened = 0;
      // Time spent waiting for a slow caller does not count: the pipe may still hold the command's own output.
      timer = setInterval(() => {
        if (!this.source.isPaused()) listened += LINGER_TICK_MS;
        if (listened >= LINGER_MS || this.#bytes - bytesAtExit > LINGER_BYTES) resolve();
      }, LINGER_TICK_MS);
    });
    await Promise.race([this.#ended, lingered]);
    clearInterval(timer);
  }

  #take(chunk: Buffer): void {
    const live = chunk.subarray(0, Math.max(0, Math.min(chunk.length, this.maxBytes - this.#bytes)));
    this.#bytes += chunk.length;
    if (live.length > 0 && !writeBytes(this.stream, ExecFrame[this.name], live)) this.source.pause();
    if (live.length === chunk.length) return;
    this.#tail?.add(chunk.subarray(live.length));
    this.#flushTimer ??= setTimeout(() => {
      this.#flushTimer = undefined;
      if (!this.stream.writableNeedDrain) this.#flushTail();
    }, TAIL_FLUSH_MS);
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

/** Slowly, so that a flood in the background cannot keep the daemon busy. */
function discard(source: Readable): void {
  source.on("data", () => setTimeout(() => source.resume(), 5) && source.pause()).resume();
}
