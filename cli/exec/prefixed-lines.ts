import { printable } from "../../daemon/base/text.js";

const NEWLINE = 0x0a;
/** A longer line is broken here, so that output with no newline cannot fill memory. */
const MAX_LINE_BYTES = 1024 * 1024;

/** Turns one stream of one machine into whole lines that start with its name, so that machines never share a line. */
export class PrefixedLines {
  readonly #prefix: Buffer;
  #pending: Buffer[] = [];
  #pendingBytes = 0;

  constructor(
    machine: string,
    private readonly isTerminal: boolean,
  ) {
    this.#prefix = Buffer.from(`${machine}: `);
  }

  /** The lines that `bytes` completes. */
  add(bytes: Buffer): Buffer {
    const lines: Buffer[] = [];
    let start = 0;
    for (let end; (end = bytes.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      this.#pending.push(bytes.subarray(start, end));
      lines.push(...this.#takeLine());
    }
    this.#pending.push(bytes.subarray(start));
    this.#pendingBytes += bytes.length - start;
    if (this.#pendingBytes > MAX_LINE_BYTES) lines.push(...this.#takeLine());
    return Buffer.concat(lines);
  }

  /** A last line that had no newline. */
  end(): Buffer {
    return Buffer.concat(this.#pendingBytes > 0 ? this.#takeLine() : []);
  }

  #takeLine(): Buffer[] {
    const line = Buffer.concat(this.#pending);
    this.#pending = [];
    this.#pendingBytes = 0;
    return [this.#prefix, this.isTerminal ? forTerminal(line) : line, Buffer.of(NEWLINE)];
  }
}

/** Moving the cursor would let a machine write under another's name. Of a progress line, the last state is shown. */
function forTerminal(line: Buffer): Buffer {
  const last = line.toString().split("\r").findLast(Boolean) ?? "";
  // eslint-disable-next-line no-control-regex
  const withoutColours = last.replace(/\x1b\[[\d;]*[mK]/g, "");
  return Buffer.from(withoutColours.split("\t").map(printable).join("\t"));
}
