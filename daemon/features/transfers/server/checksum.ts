import { createCipheriv, type CipherGCM } from "node:crypto";

const NONCE = Buffer.alloc(12);

/**
 * A file's 128-bit hash: GMAC, under a random key for each transfer. Two different files collide with negligible
 * probability, and it costs a fifth of SHA-256, which would limit the transfer's speed. It detects faults and changes.
 * It does not protect against the two ends, which know the key.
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
