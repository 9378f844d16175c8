/** Text in an encoding that the caller names. Nothing is guessed. */
import { createRequire } from "node:module";
import { MeshError } from "../../../base/errors.js";
import { codePointOf } from "../../../base/text.js";
import { markedEncoding, readAt, type OpenFile } from "./regular-file.js";

const MAX_CHARACTER_BYTES = 4;
/** No encoding but UTF-16 has a byte below this inside a longer character. */
const LOWEST_TRAILING_BYTE = 0x30;
const LOOK_BACK_BYTES = 64 * 1024;

/** Whole characters, and the bytes that they came from. */
export interface Piece {
  text: string;
  bytes: Buffer;
}

export class Encoding {
  readonly newline: Buffer;

  private constructor(readonly name: string) {
    this.newline = Buffer.from(name === "utf-16le" ? [0x0a, 0] : name === "utf-16be" ? [0, 0x0a] : [0x0a]);
  }

  /** Undefined for UTF-8, which is the default. */
  static async of(file: OpenFile, label: string | undefined): Promise<Encoding | undefined> {
    const name = label === undefined ? "utf-8" : standardName(label);
    if (name === "utf-8") return undefined;
    const marked = await markedEncoding(file);
    if (marked === undefined || marked === name) return new Encoding(name);
    throw new MeshError("not_text", `${file.path} starts with the byte order mark of ${marked}, not ${name}.`, {
      suggestion: `Give the encoding ${marked}.`,
    });
  }

  /** Leaves out an incomplete last character. Undefined if the rest is invalid or empty. */
  decode(bytes: Buffer): Piece | undefined {
    if (bytes.length === 0) return { text: "", bytes };
    for (let end = bytes.length; end > Math.max(0, bytes.length - MAX_CHARACTER_BYTES); end--) {
      const whole = bytes.subarray(0, end);
      const decoder = this.#decoder();
      try {
        return { text: decoder.decode(whole, { stream: true }) + decoder.decode(), bytes: whole };
      } catch {
        // It may be valid up to an earlier end.
      }
    }
    return undefined;
  }

  encode(text: string): Buffer {
    const bytes = this.#tryEncode(text);
    if (bytes) return bytes;
    const odd = [...new Set(text)].find((character) => !this.#tryEncode(character)) ?? text;
    throw new MeshError("not_text", `${this.name} cannot hold the character "${odd}" (${codePointOf(odd)}).`, {
      suggestion: "Nothing was changed. Use another character, or convert the file to UTF-8 first.",
    });
  }

  /** How many of `bytes` make up their text up to `index`. */
  offsetOf(bytes: Buffer, index: number): number {
    let low = 0;
    let high = Math.min(bytes.length, index * MAX_CHARACTER_BYTES);
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      if (this.#decoder().decode(bytes.subarray(0, middle), { stream: true }).length < index) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** Steps back from an offset that is inside a character. */
  async characterStart(file: OpenFile, offset: number): Promise<number> {
    if (this.newline.length === 2) {
      const even = offset - (offset % 2);
      const highByte = (await readAt(file, even, 2))[this.newline.indexOf(0)] ?? 0;
      const isLowSurrogate = highByte >= 0xdc && highByte <= 0xdf;
      return isLowSurrogate ? Math.max(0, even - 2) : even;
    }
    const from = Math.max(0, offset - LOOK_BACK_BYTES);
    const before = await readAt(file, from, offset - from);
    const known = before.findLastIndex((byte) => byte < LOWEST_TRAILING_BYTE);
    if (from + before.length < offset || (known < 0 && from > 0)) return offset;
    const rest = before.subarray(known + 1);
    const whole = this.decode(rest)?.bytes.length ?? (rest.length < MAX_CHARACTER_BYTES ? 0 : rest.length);
    return offset - rest.length + whole;
  }

  mismatch({ path }: OpenFile, offset: number): MeshError {
    return new MeshError("not_text", `${path} is not valid ${this.name} in the part that starts at byte ${offset}.`, {
      suggestion: "Give the encoding that it was saved in, or read it as base64.",
    });
  }

  /** Always used with `stream`, without which Node 20 reads windows-1252 as Latin-1 and loses € and curly quotes. */
  #decoder(): InstanceType<typeof TextDecoder> {
    return new TextDecoder(this.name, { fatal: true, ignoreBOM: true });
  }

  /** iconv-lite writes "?" for what it cannot encode, so the result is read back. It is loaded late for its size. */
  #tryEncode(text: string): Buffer | undefined {
    const iconv = createRequire(import.meta.url)("iconv-lite") as typeof import("iconv-lite");
    const bytes = iconv.encode(text, this.name.replace(/^x-/, ""));
    return this.decode(bytes)?.text === text ? bytes : undefined;
  }
}

function standardName(label: string): string {
  const suggestion = "Give a WHATWG label, such as windows-1252, utf-16le, shift_jis or gbk.";
  let name: string;
  try {
    name = new TextDecoder(label).encoding;
  } catch {
    throw new MeshError("invalid_argument", `The encoding "${label}" is not known.`, { suggestion });
  }
  if (name !== "iso-2022-jp") return name;
  throw new MeshError("invalid_argument", `${name} switches between character sets, so it cannot be used in parts.`, {
    suggestion: "Read it as base64, or convert it with iconv.",
  });
}
