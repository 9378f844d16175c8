import { createCipheriv, type CipherGCM } from "node:crypto";

const NONCE = Buffer.alloc(12);

/**
 * A file's 128-bit hash: GMAC, under a key that the caller draws afresh for each transfer. Two different files then
 * agree with negligible chance whatever they hold, and it costs a fifth of what SHA-256 does, which would otherwise
 * set the pace. It guards against faults and changes, not against the two ends, which know the key.
 */
export class Checksum {
  readonly #cipher: CipherGCM;

  constructor(key: string) {
    this.#cipher = createCipheriv("aes-128-gcm", Buffer.from(key, "hex"), NONCE);
  }

  update(bytes: Buffer): this {
    this.#cipher.setAAD(bytes);
    return this;
  }

  digest(): string {
    this.#cipher.final();
    return this.#cipher.getAuthTag().toString("hex");
  }
}
