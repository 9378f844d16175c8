/** SFTP's packets: a 32-bit length, a type byte, then fields. See draft-ietf-secsh-filexfer-02. */
import { MeshError } from "../../../base/errors.js";

/** These two are OpenSSH's. */
export const MAX_PACKET_BYTES = 256 * 1024;
export const MAX_DATA_BYTES = MAX_PACKET_BYTES - 1024;

const LENGTH_BYTES = 4;
/** A type and a request's id. */
const MIN_PACKET_BYTES = 5;

/** Cuts a stream into packets, and holds at most one. */
export class PacketReader {
  readonly #length = Buffer.alloc(LENGTH_BYTES);
  #packet: Buffer | undefined;
  #filled = 0;

  get isMidPacket(): boolean {
    return this.#packet !== undefined || this.#filled > 0;
  }

  /** The packets that `chunk` completes, without their lengths. Throws at a length that no packet has. */
  *read(chunk: Buffer): Generator<Buffer> {
    for (let at = 0; at < chunk.length;) {
      const target = this.#packet ?? this.#length;
      const copied = chunk.copy(target, this.#filled, at);
      at += copied;
      this.#filled += copied;
      if (this.#filled < target.length) return;
      this.#filled = 0;
      if (this.#packet) {
        this.#packet = undefined;
        yield target;
      } else {
        this.#packet = Buffer.allocUnsafe(checkedLength(target.readUInt32BE()));
      }
    }
  }
}

function checkedLength(length: number): number {
  if (length >= MIN_PACKET_BYTES && length <= MAX_PACKET_BYTES) return length;
  throw malformed(`states a length of ${length} bytes, outside ${MIN_PACKET_BYTES} to ${MAX_PACKET_BYTES}`);
}

export function malformed(problem: string): MeshError {
  return new MeshError("invalid_argument", `An SFTP packet ${problem}.`, {
    suggestion: "Check that the client speaks SFTP version 3, and lower its buffer size if you have raised it.",
  });
}

/** Reads a packet's fields in turn. Each method throws if the packet ends first. */
export class FieldReader {
  #at = 0;

  constructor(private readonly packet: Buffer) {}

  byte(): number {
    return this.packet.readUInt8(this.#advance(1));
  }

  uint32(): number {
    return this.packet.readUInt32BE(this.#advance(4));
  }

  /** A size or an offset. */
  uint64(): number {
    const value = this.uint32() * 2 ** 32 + this.uint32();
    if (value > Number.MAX_SAFE_INTEGER - MAX_DATA_BYTES) throw malformed("has a size or an offset past 8 PiB");
    return value;
  }

  string(): Buffer {
    const start = this.#advance(this.uint32());
    return this.packet.subarray(start, this.#at);
  }

  #advance(count: number): number {
    if (count > this.packet.length - this.#at) throw malformed("ends in the middle of a field");
    this.#at += count;
    return this.#at - count;
  }
}

/** A number takes 32 bits and a bigint 64. Text and bytes follow their length. */
export type Field = number | bigint | string | Buffer;

export function encodeFields(fields: Field[]): Buffer {
  const bytes = Buffer.allocUnsafe(fields.reduce<number>((size, field) => size + sizeOf(field), 0));
  let at = 0;
  for (const field of fields) {
    if (typeof field === "number") at = bytes.writeUInt32BE(field >>> 0, at);
    else if (typeof field === "bigint") at = bytes.writeBigUInt64BE(BigInt.asUintN(64, field), at);
    else {
      at = bytes.writeUInt32BE(Buffer.byteLength(field), at);
      at += typeof field === "string" ? bytes.write(field, at) : field.copy(bytes, at);
    }
  }
  return bytes;
}

function sizeOf(field: Field): number {
  if (typeof field === "number") return 4;
  return typeof field === "bigint" ? 8 : LENGTH_BYTES + Buffer.byteLength(field);
}

export interface Reply {
  type: number;
  fields: Field[];
  /** Follows the fields without being copied. */
  tail?: Buffer;
}

/** The pieces of the packet that answers request `id`. */
export function encodeReply(id: number, { type, fields, tail }: Reply): Buffer[] {
  const body = encodeFields([id, ...fields]);
  const head = Buffer.allocUnsafe(LENGTH_BYTES + 1);
  head.writeUInt32BE(1 + body.length + (tail?.length ?? 0));
  head.writeUInt8(type, LENGTH_BYTES);
  return tail ? [head, body, tail] : [head, body];
}
