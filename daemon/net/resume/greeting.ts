/**
 * The first frame on a wire says what the wire is for. Its payload is a list of numbers.
 *
 *   open     id              a new resumable stream
 *   resume   id, received    that stream goes on here
 *   keep     last, ids…      of its streams up to `last`, the caller still wants only these
 *
 * A wire that starts with any other frame is a plain stream, which ends with its link.
 */
import { ignore, within } from "../../base/async.js";
import { frameHeader, HEADER_BYTES } from "../../base/frames.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { Greeting, Link } from "../link.js";
import { MeshStream } from "../stream.js";
import { decodeOffsets, encodeOffsets, OFFSET_BYTES, watchEnd, type Wire } from "../wire.js";

export const GreetingFrame = { open: 32, resume: 33, keep: 34 } as const;

/** Lists several times the streams that one link can carry. */
const MAX_GREETING_BYTES = 64 * 1024;

export function numbersFrame(type: number, ...numbers: number[]): Buffer[] {
  const payload = encodeOffsets(...numbers);
  return [frameHeader(type, payload.length), payload];
}

/** Makes `link` announce a wire that its peer has opened, as a `stream` or as a `greeting`. */
export async function acceptWire(link: Link, wire: Wire): Promise<void> {
  const start = await within(TIMEOUTS.request, readStart(wire)).catch(ignore);
  if (!start) return discard(wire);
  if (isGreeting(start)) link.emit("greeting", toGreeting(link, wire, start));
  else link.emit("stream", new MeshStream(unread(wire, start), "server", link.lanes));
}

function toGreeting(link: Link, wire: Wire, start: Buffer): Greeting {
  const end = greetingEnd(start);
  const numbers = decodeOffsets(start.subarray(HEADER_BYTES, end));
  return {
    type: start.readUInt8(),
    numbers,
    wire: asResumable(link, unread(wire, start.subarray(end))),
  };
}

/** Counts `wire` among the resumable streams of `link` for as long as it is open. */
export function asResumable(link: Link, wire: Wire): Wire {
  link.resumableStreams++;
  return watchEnd(wire, () => link.resumableStreams--);
}

/** Ends both halves, without which the engine would not free the wire. */
export async function discard(wire: Wire): Promise<void> {
  wire.finish();
  while (await wire.read().catch(ignore));
}

/** The first bytes, which hold all of a greeting if there is one. Undefined for a greeting that is malformed. */
async function readStart(wire: Wire): Promise<Buffer | undefined> {
  let start: Buffer | undefined;
  for (let chunk = await wire.read(); chunk; chunk = await wire.read()) {
    start = start ? Buffer.concat([start, chunk]) : chunk;
    if (!isGreeting(start)) return start;
    if (start.length < HEADER_BYTES) continue;
    const end = greetingEnd(start);
    if (end > MAX_GREETING_BYTES || (end - HEADER_BYTES) % OFFSET_BYTES !== 0) return undefined;
    if (start.length >= end) return start;
  }
  return undefined;
}

function isGreeting([type]: Buffer): boolean {
  return Object.values(GreetingFrame).some((known) => known === type);
}

function greetingEnd(start: Buffer): number {
  return HEADER_BYTES + start.readUInt32BE(1);
}

function unread(wire: Wire, bytes: Buffer): Wire {
  const waiting = bytes.length > 0 ? [bytes] : [];
  return { ...wire, read: async () => waiting.pop() ?? wire.read() };
}
