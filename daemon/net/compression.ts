import { deflateRawSync, inflateRawSync } from "node:zlib";
import { MeshError } from "../base/errors.js";

/** The most that one compressed frame holds. Compressing it takes about a millisecond. */
export const MAX_COMPRESSED_BYTES = 32 * 1024;
const WORTHWHILE_RATIO = 0.75;
const MAX_SKIPS = 256;

/** Compresses a stream's bulk while that pays: the engine carries bytes more slowly than zlib compresses them. */
export class Compressor {
  #skips = 0;
  #penalty = 4;

  /** Whether to offer the next bytes to `compress`. */
  get isWorthTrying(): boolean {
    return this.#skips-- <= 0;
  }

  compress(pieces: Buffer[]): Buffer | undefined {
    const plain = Buffer.concat(pieces);
    const compressed = deflateRawSync(plain, { level: 1 });
    const isWorthwhile = compressed.length < plain.length * WORTHWHILE_RATIO;
    this.#skips = isWorthwhile ? 0 : this.#penalty;
    this.#penalty = isWorthwhile ? 4 : Math.min(2 * this.#penalty, MAX_SKIPS);
    return isWorthwhile ? compressed : undefined;
  }
}

export function decompress(compressed: Buffer): Buffer {
  try {
    return inflateRawSync(compressed, { maxOutputLength: MAX_COMPRESSED_BYTES });
  } catch {
    const message = `The other machine sent a compressed frame that is broken, or over ${MAX_COMPRESSED_BYTES} bytes.`;
    throw new MeshError("bad_reply", message);
  }
}
