/** SSH's data types (RFC 4251, section 5), which SFTP shares. */
import { isUtf8 } from "node:buffer";

/** The client has broken the protocol, which ends the connection. */
export class ProtocolError extends Error {}

/** Each method throws a `ProtocolError` when the message is too short for it. */
export class Reader {
  #at = 0;

  constructor(private readonly message: Buffer) {}

  get remaining(): number {
    return this.message.length - this.#at;
  }

  /** A view of the message, not a copy. */
  take(length: number): Buffer {
    const start = this.#advance(length);
    return this.message.subarray(start, this.#at);
  }

  byte(): number {
    return this.message.readUInt8(this.#advance(1));
  }

  boolean(): boolean {
    return this.byte() !== 0;
  }

  uint32(): number {
    return this.message.readUInt32BE(this.#advance(4));
  }

  uint64(): bigint {
    return this.message.readBigUInt64BE(this.#advance(8));
  }

  /** What the RFC calls a string. */
  bytes(): Buffer {
    return this.take(this.uint32());
  }

  text(): string {
    return this.bytes().toString();
  }

  /** Undefined for bytes that are not UTF-8, which `text` would change. */
  exactText(): string | undefined {
    const bytes = this.bytes();
    return isUtf8(bytes) ? bytes.toString() : undefined;
  }

  #advance(length: number): number {
    if (length > this.remaining) throw new ProtocolError("A message is shorter than its fields.");
    this.#at += length;
    return this.#at - length;
  }
}

export function byte(value: number): Buffer {
  return Buffer.of(value);
}

export function boolean(value: boolean): Buffer {
  return byte(value ? 1 : 0);
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

export function uint64(value: number | bigint): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigUInt64BE(BigInt(value));
  return bytes;
}

export function string(value: string | Buffer): Buffer {
  const bytes = typeof value === "string" ? Buffer.from(value) : value;
  return Buffer.concat([uint32(bytes.length), bytes]);
}

/** `magnitude` is a big-endian number with no sign. */
export function mpint(magnitude: Buffer): Buffer {
  const first = magnitude.findIndex((value) => value !== 0);
  const digits = magnitude.subarray(first < 0 ? magnitude.length : first);
  return string((digits[0] ?? 0) >= 0x80 ? Buffer.concat([byte(0), digits]) : digits);
}
