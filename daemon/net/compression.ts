import { deflateRawSync, inflateRawSync } from "node:zlib";
import { MeshError } from "../base/errors.js";

/** The most that one packed frame holds. Packing it takes about a millisecond. */
export const PACK_BYTES = 32 * 1024;
const WORTHWHILE_RATIO = 0.75;
const MAX_SKIPS = 256;

/** Compresses a stream's bulk while that pays: the engine carries bytes more slowly than zlib packs them. */
export class Compressor {
  #skips = 0;
  #penalty = 4;

  /** Whether to offer the next bytes to `pack`. */
  get isWorthTrying(): boolean {
    return this.#skips-- <= 0;
  }

  pack(pieces: Buffer[]): Buffer | undefined {
    const plain = Buffer.concat(pieces);
    const packed = deflateRawSync(plain, { level: 1 });
    const hasPaid = packed.length < plain.length * WORTHWHILE_RATIO;
    this.#skips = hasPaid ? 0 : this.#penalty;
    this.#penalty = hasPaid ? 4 : Math.min(2 * this.#penalty, MAX_SKIPS);
    return hasPaid ? packed : undefined;
  }
}

export function unpack(packed: Buffer): Buffer {
  try {
    return inflateRawSync(packed, { maxOutputLength: PACK_BYTES });
  } catch {
    throw new MeshError(
      "bad_reply",
      `The other machine sent a packed frame that is broken, or over ${PACK_BYTES} bytes.`,
    );
  }
}
