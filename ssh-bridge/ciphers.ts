/** How one direction's packets are protected: RFC 4253 section 6, RFC 5647, and OpenSSH's encrypt-then-MAC. */
import { createCipheriv, createDecipheriv, createHmac, timingSafeEqual, type CipherGCMTypes } from "node:crypto";
import type { CIPHERS, MACS } from "./client-settings.js";
import { ProtocolError, uint32 } from "./wire.js";

export const LENGTH_BYTES = 4;
const AES_BLOCK_BYTES = 16;
const GCM_TAG_BYTES = 16;
const GCM_NONCE_BYTES = 12;
const HMAC_BYTES = 32;

/** A packet is its length and then its body. An instance serves one direction, and sees each packet once. */
export interface Cipher {
  readonly blockBytes: number;
  readonly tagBytes: number;
  /** Whether the length counts towards the whole blocks that a packet must fill. */
  readonly padsLength: boolean;
  seal(length: Buffer, body: Buffer, sequence: number): Buffer[];
  openLength(length: Buffer): Buffer;
  /** `length` is what `openLength` gave. */
  openBody(length: Buffer, body: Buffer, tag: Buffer, sequence: number): Buffer;
}

export interface Algorithms {
  cipher: (typeof CIPHERS)[number];
  /** Absent with GCM, which has its own tag. */
  mac?: (typeof MACS)[number];
}

/** Each has 32 bytes, of which a cipher takes what it needs. */
export interface Keys {
  iv: Buffer;
  key: Buffer;
  macKey: Buffer;
}

export const NO_CIPHER: Cipher = {
  blockBytes: 8,
  tagBytes: 0,
  padsLength: true,
  seal: (length, body) => [length, body],
  openLength: (length) => length,
  openBody: (_length, body) => body,
};

export function createCipher({ cipher, mac }: Algorithms, keys: Keys): Cipher {
  const bits = cipher.startsWith("aes128") ? 128 : 256;
  const key = keys.key.subarray(0, bits / 8);
  if (mac === undefined) return gcm(`aes-${bits}-gcm`, key, keys.iv);
  return ctr(`aes-${bits}-ctr`, { ...keys, key }, mac === "hmac-sha2-256-etm@openssh.com");
}

function gcm(algorithm: CipherGCMTypes, key: Buffer, iv: Buffer): Cipher {
  const nonce = Buffer.from(iv.subarray(0, GCM_NONCE_BYTES));
  const advance = (): number => nonce.writeBigUInt64BE(BigInt.asUintN(64, nonce.readBigUInt64BE(4) + 1n), 4);
  return {
    blockBytes: AES_BLOCK_BYTES,
    tagBytes: GCM_TAG_BYTES,
    padsLength: false,
    seal(length, body) {
      const cipher = createCipheriv(algorithm, key, nonce).setAAD(length);
      advance();
      const sealed = cipher.update(body);
      cipher.final();
      return [length, sealed, cipher.getAuthTag()];
    },
    openLength: (length) => length,
    openBody(length, body, tag) {
      const decipher = createDecipheriv(algorithm, key, nonce).setAAD(length).setAuthTag(tag);
      advance();
      const opened = decipher.update(body);
      try {
        decipher.final();
      } catch {
        throw corrupt();
      }
      return opened;
    },
  };
}

function ctr(algorithm: string, { key, iv, macKey }: Keys, encryptsFirst: boolean): Cipher {
  // In counter mode, encrypting and decrypting are the same.
  const stream = createCipheriv(algorithm, key, iv.subarray(0, AES_BLOCK_BYTES));
  const cryptLength = (length: Buffer): Buffer => (encryptsFirst ? length : stream.update(length));
  const tagOf = (sequence: number, length: Buffer, body: Buffer): Buffer =>
    createHmac("sha256", macKey).update(uint32(sequence)).update(length).update(body).digest();
  return {
    blockBytes: AES_BLOCK_BYTES,
    tagBytes: HMAC_BYTES,
    padsLength: !encryptsFirst,
    seal(length, body, sequence) {
      const sealedLength = cryptLength(length);
      const sealed = stream.update(body);
      return [sealedLength, sealed, tagOf(sequence, length, encryptsFirst ? sealed : body)];
    },
    openLength: cryptLength,
    openBody(length, body, tag, sequence) {
      const opened = stream.update(body);
      if (!timingSafeEqual(tag, tagOf(sequence, length, encryptsFirst ? body : opened))) throw corrupt();
      return opened;
    },
  };
}

function corrupt(): ProtocolError {
  return new ProtocolError("A packet failed its integrity check.");
}
