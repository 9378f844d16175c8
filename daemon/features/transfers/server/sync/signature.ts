/**
 * The receiver's description of a file that it already has, as in rsync's algorithm: two hashes for each block.
 * The weak one covers only the block's start, so the rest of the file is read by native code alone.
 *
 * A `blocks` frame is the entry's number (6 bytes) and the block size (4), and then for each block its offset (6), its
 * weak hash (4) and its strong hash (12). All are big-endian. A large file takes several frames.
 */
import { createHash } from "node:crypto";
import { MeshError } from "../../../../base/errors.js";
import type { FileEntry } from "../../messages.js";
import { raw } from "../../protocol.js";
import { Checksum } from "../checksum.js";
import { CHUNK_BYTES, READ_FLAGS, readRuns, scratchBuffer } from "../content.js";
import { closeSync, fstatSync, openSync } from "../disk.js";

const HEADER_BYTES = 10;
const RECORD_BYTES = 22;
const STRONG_BYTES = 12;
const RECORDS_A_FRAME = 32_768;
/** Blocks past `most` are left out. */
const BLOCKS = { minBytes: 8192, most: 6 * RECORDS_A_FRAME };
/** The receiver describes no further file while this much waits at the sender. */
export const SIGNATURE_WINDOW_BYTES = 1024 * 1024;
export const MAX_SIGNATURE_BYTES = SIGNATURE_WINDOW_BYTES + BLOCKS.most * (RECORD_BYTES + 1);

export const WEAK_BYTES = 256;
const MULTIPLIER = 0x01000193;
/** What a byte has been multiplied by when it leaves the window. */
const LEAVING = Array.from({ length: WEAK_BYTES }).reduce<number>((power) => Math.imul(power, MULTIPLIER), 1);

export function weakHash(bytes: Buffer, start: number): number {
  let hash = 0;
  for (let at = start; at < start + WEAK_BYTES; at++) hash = Math.imul(hash + (bytes[at] as number), MULTIPLIER);
  return hash;
}

/** The weak hash at `start + 1`, from that at `start`. */
export function rolled(hash: number, bytes: Buffer, start: number): number {
  const dropped = hash - Math.imul(bytes[start] as number, LEAVING);
  return Math.imul(dropped + (bytes[start + WEAK_BYTES] as number), MULTIPLIER);
}

/** GMAC alone is linear, so a sender that saw it under many keys could solve for the block. */
export function strongHash(block: Buffer, hashKey: string): string {
  const tag = new Checksum(hashKey).update(block).digest();
  return createHash("sha256").update(tag).digest().toString("latin1", 0, STRONG_BYTES);
}

/** Larger blocks mean fewer hashes and more to send for each change. The square root balances the two. */
function blockBytesFor(size: number): number {
  const powerOfTwo = 2 ** Math.ceil(Math.log2(2 * Math.sqrt(size)));
  return Math.min(CHUNK_BYTES, Math.max(BLOCKS.minBytes, powerOfTwo));
}

/** The payloads of the `blocks` frames for the file at `path`, which `entry` is to replace. */
export function sign(number: number, path: string, entry: FileEntry, hashKey: string): Buffer[] {
  const fd = openSync(raw(path), READ_FLAGS);
  try {
    const stat = fstatSync(fd);
    if (!stat.isFile()) return [];
    // Reading far more than would be sent saves no time.
    const size = Math.min(stat.size, 4 * entry.size);
    const filled = entry.isSparse ? Math.min(size, stat.blocks * 512) : size;
    const blockBytes = blockBytesFor(filled);
    const records: Buffer[] = [];
    for (const { offset, bytes } of readRuns(fd, 0, size, entry.isSparse, undefined, scratchBuffer)) {
      for (let at = 0; at + blockBytes <= bytes.length && records.length < BLOCKS.most; at += blockBytes) {
        const record = Buffer.allocUnsafe(RECORD_BYTES);
        record.writeUIntBE(offset + at, 0, 6);
        record.writeInt32BE(weakHash(bytes, at), 6);
        record.write(strongHash(bytes.subarray(at, at + blockBytes), hashKey), 10, "latin1");
        records.push(record);
      }
      if (records.length === BLOCKS.most) break;
    }
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUIntBE(number, 0, 6);
    header.writeUInt32BE(blockBytes, 6);
    const payloads = [];
    while (records.length > 0) payloads.push(Buffer.concat([header, ...records.splice(0, RECORDS_A_FRAME)]));
    return payloads;
  } finally {
    closeSync(fd);
  }
}

export interface Signature {
  blockBytes: number;
  weak: Set<number>;
  /** Each block's offset, by its strong hash. */
  offsets: Map<string, number>;
}

/** The sender's store of `blocks` frames, each kept until its file is sent. */
export class Signatures {
  readonly #payloads = new Map<number, Buffer[]>();
  #bytes = 0;

  add(frame: Uint8Array): void {
    const payload = Buffer.from(frame.buffer, frame.byteOffset, frame.length);
    this.#bytes += payload.length;
    const isWhole = payload.length % RECORD_BYTES === HEADER_BYTES;
    const blockBytes = isWhole ? payload.readUInt32BE(6) : 0;
    if (blockBytes < BLOCKS.minBytes || blockBytes > CHUNK_BYTES || this.#bytes > MAX_SIGNATURE_BYTES)
      throw new MeshError("bad_reply", "The receiver's list of blocks is invalid.");
    const number = payload.readUIntBE(0, 6);
    if (!this.#payloads.get(number)?.push(payload)) this.#payloads.set(number, [payload]);
  }

  take(number: number): Signature | undefined {
    const payloads = this.#payloads.get(number);
    if (!payloads?.[0]) return undefined;
    this.#payloads.delete(number);
    const signature: Signature = { blockBytes: payloads[0].readUInt32BE(6), weak: new Set(), offsets: new Map() };
    for (const payload of payloads) {
      this.#bytes -= payload.length;
      for (let at = HEADER_BYTES; at < payload.length; at += RECORD_BYTES) {
        signature.weak.add(payload.readInt32BE(at + 6));
        signature.offsets.set(payload.toString("latin1", at + 10, at + RECORD_BYTES), payload.readUIntBE(at, 6));
      }
    }
    return signature;
  }
}
