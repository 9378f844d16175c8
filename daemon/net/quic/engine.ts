/** Adapters for the QUIC engine's binding: its byte arrays, its streams and its close reasons. */
import type { BiStream } from "@number0/iroh";
import { ignore } from "../../base/async.js";
import { MeshError, tryParseJson } from "../../base/errors.js";
import type { Wire } from "../wire.js";

export const ALPN = toEngine([Buffer.from("mesh/1")]);

/** Crossing the binding blocks the event loop for about 1 ms per 8 KiB, and a keystroke may be waiting. */
const CHUNK_BYTES = 8 * 1024;
/** A stream that has sent this much yields to those that have not. */
const BULK_BYTES = 256 * 1024;

/** The binding takes bytes only as an array of numbers. This loop is four times as fast as `Array.from`. */
export function toEngine(pieces: readonly Buffer[]): number[] {
  const numbers = new Array<number>(pieces.reduce((sum, piece) => sum + piece.length, 0));
  let at = 0;
  for (const piece of pieces) for (let i = 0; i < piece.length; i++) numbers[at++] = piece[i] as number;
  return numbers;
}

export function quicWire({ send, recv }: BiStream, onRead: (bytes: number) => void): Wire {
  let sent = 0;
  return {
    chunkBytes: CHUNK_BYTES,
    isSlow: true,
    async read() {
      const numbers = await recv.read(CHUNK_BYTES);
      onRead(numbers.length);
      return numbers.length > 0 ? Buffer.from(numbers) : null;
    },
    async write(pieces) {
      const numbers = toEngine(pieces);
      const wasSmall = sent < BULK_BYTES;
      sent += numbers.length;
      if (wasSmall && sent >= BULK_BYTES) await send.setPriority(-1);
      await send.writeAll(numbers);
    },
    finish: () => void send.finish().catch(ignore),
  };
}

/** A close reason has to fit one packet. */
export function encodeCloseReason(reason: MeshError): number[] {
  const text = JSON.stringify(reason);
  const fitted = Buffer.byteLength(text) < 900 ? text : JSON.stringify({ code: reason.code, message: reason.code });
  return toEngine([Buffer.from(fitted)]);
}

/** The engine gives a close as prose: `closed by peer: REASON (code 1)`. */
export function decodeCloseReason(text: string): MeshError | undefined {
  const detail = tryParseJson(/^closed by peer: (\{.*\})/s.exec(text)?.[1] ?? "");
  return detail === undefined ? undefined : MeshError.fromDetail(detail);
}
