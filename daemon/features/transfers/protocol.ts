/**
 * The transfer protocol. The calling daemon (client/) sends a request to the sender (server/sender/) and to the
 * receiver (server/receiver/), and then joins their streams. Where the two have a stream of their own (server/direct.ts),
 * the sender's frames take that, and only the receiver's replies pass through the caller.
 *
 * The sender lists entries ahead of their content. The receiver answers with the files that it wants, and later with
 * how far it has stored. So no file costs a round trip, and neither end keeps more than a window of the listing.
 * An entry has a name and no path: a folder is entered by listing it and left by a `leave`. A sender therefore cannot
 * name anything outside the destination.
 */
import type { Stats } from "node:fs";
import { hostname } from "node:os";
import { toNamespacedPath } from "node:path";
import type { Duplex } from "node:stream";
import { MeshError } from "../../base/errors.js";
import { FrameDecoder } from "../../base/frames.js";
import { bootId } from "../../platform/processes.js";

export const TransferFrame = {
  data: 0,
  /** From the receiver, which also repeats the sender's. */
  error: 16,
  request: 17,
  entries: 18,
  total: 19,
  begin: 20,
  seek: 21,
  finish: 22,
  done: 23,
  want: 24,
  stored: 25,
  progress: 26,
  changes: 27,
  blocks: 28,
  reuse: 29,
  changed: 30,
} as const;

/** Entries listed and not yet stored. */
export const LISTING_WINDOW = 4096;
export const MAX_DEPTH = 256;
export const PARTIAL_PREFIX = ".mesh-partial-";

export type Frames = AsyncGenerator<[number, Buffer][]>;

/** A stream's frames, a chunk's worth at a time. It is read only as fast as they are used. */
export async function* framesOf(stream: Duplex): Frames {
  let frames: [number, Buffer][] = [];
  const decoder = new FrameDecoder((...frame) => frames.push(frame));
  for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
    decoder.push(chunk as Buffer);
    yield frames;
    frames = [];
  }
}

/** The next frames, of which there is at least one. */
export async function nextFrames(frames: Frames): Promise<[[number, Buffer], ...[number, Buffer][]]> {
  for (let next = await frames.next(); !next.done; next = await frames.next()) {
    const [first, ...rest] = next.value;
    if (first) return [first, ...rest];
  }
  throw new MeshError("link_lost", "The sender has gone.");
}

const HOST = process.platform === "linux" ? bootId() : hostname();

/**
 * Keys that are equal for one file however it is reached: the first for two daemons on one computer, the second for
 * two computers that share a disk. Clones of a disk also agree on the second, so only a move uses it.
 */
export function identitiesOf({ dev, ino, ctimeMs }: Stats, isMove: boolean): string[] {
  return [`${HOST} ${dev} ${ino}`, ...(isMove ? [`${ino} ${ctimeMs}`] : [])];
}

/** Paths are kept as Latin-1 strings of their bytes. These convert from text, to a buffer, and back to text. */
export const toBytes = (text: string): string => Buffer.from(text).toString("latin1");
export const bytesOf = (path: string): Buffer => Buffer.from(path, "latin1");
export const shown = (path: string): string => bytesOf(path).toString();

/** A path for system calls. On Windows, Node 20 namespaces only string paths, and would read `.mesh.` as `.mesh`. */
export const raw = (path: string): Buffer => bytesOf(toNamespacedPath(path));

/** Unlike `Buffer.concat` it never uses Node's pool, so the result can be handed to another thread. */
export function joined(pieces: Buffer[]): Buffer<ArrayBuffer> {
  const whole = Buffer.allocUnsafeSlow(pieces.reduce((sum, piece) => sum + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    whole.set(piece, at);
    at += piece.length;
  }
  return whole;
}
