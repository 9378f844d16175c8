/** The binary packet protocol (RFC 4253, section 6). */
import { LENGTH_BYTES, NO_CIPHER } from "./ciphers.js";
import { byte, ProtocolError, uint32 } from "./wire.js";

/** As OpenSSH has it. */
export const MAX_PACKET_BYTES = 256 * 1024;
const MIN_PADDING_BYTES = 4;
/** Random padding would hide nothing on a private pipe. */
const PADDING = Buffer.alloc(32);

export class PacketWriter {
  cipher = NO_CIPHER;
  sequence = 0;

  /** Returns the pieces of the packet whose payload is `fields`, joined. */
  encode(fields: Buffer[]): Buffer[] {
    const { blockBytes, padsLength } = this.cipher;
    const unpadded = fields.reduce((sum, field) => sum + field.length, 1 + (padsLength ? LENGTH_BYTES : 0));
    const shortfall = blockBytes - (unpadded % blockBytes);
    const padding = shortfall < MIN_PADDING_BYTES ? shortfall + blockBytes : shortfall;
    const body = Buffer.concat([byte(padding), ...fields, PADDING.subarray(0, padding)]);
    const pieces = this.cipher.seal(uint32(body.length), body, this.sequence);
    this.sequence = (this.sequence + 1) >>> 0;
    return pieces;
  }
}

export class PacketReader {
  cipher = NO_CIPHER;
  sequence = 0;
  readonly #chunks: Buffer[] = [];
  #buffered = 0;
  /** The length field of the packet that is arriving. */
  #length: Buffer | undefined;

  push(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#buffered += chunk.length;
  }

  /** The next payload, once it is whole. It takes one packet at a time, since each may change the cipher. */
  next(): Buffer | undefined {
    const { cipher } = this;
    if (!this.#length && this.#buffered < LENGTH_BYTES) return undefined;
    const length = (this.#length ??= cipher.openLength(this.#take(LENGTH_BYTES)));
    const size = length.readUInt32BE();
    const fillsBlocks = (size + (cipher.padsLength ? LENGTH_BYTES : 0)) % cipher.blockBytes === 0;
    if (size === 0 || size > MAX_PACKET_BYTES || !fillsBlocks) {
      throw new ProtocolError(`A packet has a length of ${size} bytes, which is not allowed.`);
    }
    if (this.#buffered < size + cipher.tagBytes) return undefined;

    const body = cipher.openBody(length, this.#take(size), this.#take(cipher.tagBytes), this.sequence);
    this.#length = undefined;
    this.sequence = (this.sequence + 1) >>> 0;
    const padding = body.readUInt8();
    if (padding < MIN_PADDING_BYTES || padding > size - 2) throw new ProtocolError("A packet has wrong padding.");
    return body.subarray(1, size - padding);
  }

  /** Copies only what spans chunks. */
  #take(count: number): Buffer {
    const pieces: Buffer[] = [];
    let missing = count;
    for (const chunk of this.#chunks) {
      if (chunk.length > missing) break;
      pieces.push(chunk);
      missing -= chunk.length;
    }
    this.#chunks.splice(0, pieces.length);
    const [partial] = this.#chunks;
    if (partial && missing > 0) {
      pieces.push(partial.subarray(0, missing));
      this.#chunks[0] = partial.subarray(missing);
    }
    this.#buffered -= count;
    return (pieces.length === 1 && pieces[0]) || Buffer.concat(pieces);
  }
}
