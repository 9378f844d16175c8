/**
 * A provider's stdio as ACP messages. The SDK's own reader takes in whatever comes, however fast, and answers junk
 * without telling its user. This one reads only as fast as messages are handled, and gives up on a provider that misbehaves.
 */
import type { AnyMessage, Stream } from "@agentclientprotocol/sdk/unstable";
import { ignore, RateLimit, within } from "../../../base/async.js";
import type { ProviderProcess } from "./processes.js";

/** A tool's result passes through as one line, and may hold a picture. */
const MAX_LINE_BYTES = 8 * 1024 * 1024;
/** Each is a burst, refilled over a minute: many times what the fastest model streams. */
const LINES_PER_MINUTE = 30_000;
const BYTES_PER_MINUTE = 128 * 1024 * 1024;
const MAX_UNREAD_BYTES = 1024 * 1024;
/** Wrappers and updaters print a few lines before the protocol begins. */
const BANNER_LINES = 50;
const STDERR_KEPT = 600;
/** For the last output of a provider that has exited, whose children may hold the pipe open. */
const LAST_OUTPUT_MS = 500;
const NEWLINE = 0x0a;

export class Wire {
  readonly stream: Stream;
  /** While a session opens, banners are let pass, and so is a replay of its history. The deadline bounds both. */
  isOpening = true;
  readonly #lines = new RateLimit(LINES_PER_MINUTE, 60_000);
  readonly #bytes = new RateLimit(BYTES_PER_MINUTE, 60_000);
  readonly #asked = new Set<unknown>();
  #banners = 0;
  #stderr = "";

  /** `onFault` gets words that follow the provider's name, and may be called more than once. */
  constructor(
    private readonly child: ProviderProcess,
    private readonly onFault: (what: string) => void,
  ) {
    const messages = this.#read();
    this.stream = {
      readable: new ReadableStream<AnyMessage>(
        {
          async pull(controller) {
            const next = await messages.next();
            if (next.done) controller.close();
            else controller.enqueue(next.value);
          },
        },
        { highWaterMark: 0 },
      ),
      writable: new WritableStream<AnyMessage>({ write: (message) => this.#write(message) }),
    };
    child.stdin.on("error", ignore);
    child.stdout.on("error", ignore);
    child.stderr?.on("error", ignore).on("data", (chunk: Buffer) => {
      this.#stderr = (this.#stderr + chunk.subarray(-STDERR_KEPT).toString()).slice(-STDERR_KEPT);
      if (this.#bytes.take(chunk.length)) return;
      child.stderr?.pause();
      onFault("flooded its error output");
    });
    void child.ended.then(() => setTimeout(() => void this.#reportEnd(), LAST_OUTPUT_MS).unref());
  }

  #write(message: AnyMessage): void {
    if ("method" in message && "id" in message) this.#asked.add(message.id);
    if (this.child.stdin.writableLength > MAX_UNREAD_BYTES) this.onFault("stopped reading its input");
    else this.child.stdin.write(`${JSON.stringify(message)}\n`);
  }

  async *#read(): AsyncGenerator<AnyMessage> {
    let pieces: Buffer[] = [];
    let size = 0;
    try {
      for await (const chunk of this.child.stdout as AsyncIterable<Buffer>) {
        if (!this.isOpening && !this.#bytes.take(chunk.length)) return this.onFault("flooded its output");
        for (let start = 0; start < chunk.length;) {
          const found = chunk.indexOf(NEWLINE, start);
          const end = found < 0 ? chunk.length : found + 1;
          pieces.push(chunk.subarray(start, end));
          size += end - start;
          start = end;
          if (size > MAX_LINE_BYTES)
            return this.onFault(`flooded its output with a line of over ${MAX_LINE_BYTES / 2 ** 20} MiB`);
          if (found < 0) break;
          const line = Buffer.concat(pieces).toString();
          pieces = [];
          size = 0;
          if (!this.#lines.take() && (!this.isOpening || line.trim() === "")) return this.onFault("flooded its output");
          const message = this.#parse(line);
          if (message) yield message;
          else if (line.trim() !== "" && (!this.isOpening || ++this.#banners > BANNER_LINES)) {
            return this.onFault(`printed junk in place of the protocol: ${JSON.stringify(line.trim().slice(0, 80))}`);
          }
        }
      }
    } catch {
      // A broken pipe is reported as its end is.
    }
    await this.#reportEnd();
  }

  /** Undefined for all but a call, a notice, or the answer to something that was asked. */
  #parse(line: string): AnyMessage | undefined {
    try {
      const message = JSON.parse(line) as Record<string, unknown>;
      const isValid =
        message.jsonrpc === "2.0" && (typeof message.method === "string" || this.#asked.delete(message.id));
      return isValid ? (message as AnyMessage) : undefined;
    } catch {
      return undefined;
    }
  }

  async #reportEnd(): Promise<void> {
    const ending = await within(LAST_OUTPUT_MS, this.child.ended);
    // Its last words may be just behind.
    await new Promise(setImmediate);
    const how = !ending
      ? "closed its output"
      : ending.signal
        ? `was killed by ${ending.signal}`
        : `exited with ${ending.exitCode}`;
    const said = this.#stderr.trim();
    this.onFault(said ? `${how}, saying: ${said}` : how);
  }
}
