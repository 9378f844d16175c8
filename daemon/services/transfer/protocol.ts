/**
 * What the two ends of a transfer say to each other. The calling daemon gives each its `orders` and then joins them.
 *
 * The sender lists entries, well ahead. The receiver answers with the files that it wants, and later with how far it
 * has stored. So no file costs a round trip, and neither end remembers more than a window of the listing.
 * An entry has one name and no path: a folder is entered by listing it and left by a `leave`. A sender therefore has
 * no way to speak of anything outside the destination.
 */
import type { Stats } from "node:fs";
import { hostname } from "node:os";
import type { Duplex } from "node:stream";
import { z } from "zod";
import { MeshError } from "../../api/errors.js";
import { FrameDecoder, messageFrame, parseMessage } from "../../api/frames.js";
import { SystemText } from "../../api/routes/spec.js";
import { parseReply } from "../../api/validate.js";
import { onAbort } from "../../async.js";
import { bootId } from "../../platform/processes.js";
import type { Caller } from "../caller.js";

export const TransferFrame = {
  data: 0,
  /** From the receiver, which also repeats the sender's. */
  error: 16,
  orders: 17,
  entries: 18,
  total: 19,
  begin: 20,
  seek: 21,
  finish: 22,
  done: 23,
  want: 24,
  stored: 25,
  progress: 26,
} as const;

/** Entries listed and not yet stored. */
export const LISTING_WINDOW = 4096;
const ORDERS_MS = 30_000;
export const MAX_DEPTH = 256;
export const PARTIAL_PREFIX = ".mesh-partial-";

const Count = z.int().min(0);
/** Bytes, one a character, so that a name need not be UTF-8. */
const Bytes = z
  .string()
  .max(4096)
  .regex(/^[^\0\u0100-\uffff]*$/);
const hashKey = z.string().regex(/^[0-9a-f]{32}$/);
const Problem = z.object({ code: z.string().max(64), message: z.string().max(8192), suggestion: z.string().max(1000) });
const Identities = z.array(z.string().max(400)).max(2);
const common = {
  name: Bytes,
  mtimeMs: z.number().min(-8e15).max(8e15),
  /** Only on a source's own entry: which source it is, and what tells it, or a link's target, from a copy. */
  root: z.object({ index: Count, identities: Identities, target: Identities.optional() }).optional(),
};

export const Entry = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("file"), ...common, mode: Count, size: Count, isSparse: z.boolean() }),
  z.object({ kind: z.literal("folder"), ...common, mode: Count }),
  z.object({ kind: z.literal("link"), ...common, target: Bytes }),
  z.object({ kind: z.literal("leave") }),
  z.object({ kind: z.literal("problem"), problem: Problem }),
]);

const Messages = {
  sendOrders: z.object({
    hashKey,
    paths: z.array(SystemText),
    recursive: z.boolean(),
    move: z.boolean(),
    exclude: z.array(z.string().max(256)).max(256),
    /** Sources that an earlier attempt at this move stored whole, and so may have deleted. */
    moved: z.array(Count).optional(),
  }),
  /** `names` are the sources' names as the caller gave them; null is a folder's contents. */
  receiveOrders: z.object({
    transferId: z.string().max(64),
    hashKey,
    path: SystemText,
    names: z.array(z.string().nullable()),
    isFolder: z.boolean(),
    overwrite: z.boolean(),
    durable: z.boolean(),
  }),
  entries: z.array(Entry).max(LISTING_WINDOW),
  count: Count,
  finish: z.union([z.object({ hash: z.string().max(64) }), z.object({ problem: Problem })]),
  /** Pairs of an entry's number and the offset to send it from. */
  want: z.array(z.tuple([Count, Count])).max(LISTING_WINDOW),
  /** Every entry before `upTo` is settled, and all but `failed` are safely there. `roots` are the sources that this completes. */
  stored: z.object({
    upTo: Count,
    failed: z.array(Count).max(2 * LISTING_WINDOW),
    roots: z
      .array(Count)
      .max(2 * LISTING_WINDOW)
      .optional(),
  }),
  progress: z.object({
    files: Count,
    unchanged: Count,
    bytesDone: Count,
    bytesTotal: Count.nullable(),
    bytesSent: Count,
    failures: z.array(Problem.extend({ side: z.enum(["source", "dest"]) })).max(20),
    failureCount: Count,
    /** A resumed file did not match its source, and has to be sent afresh. */
    needsAnotherPass: z.boolean(),
    isFinal: z.boolean(),
  }),
  error: Problem.extend({ side: z.enum(["source", "dest"]).optional() }),
};

export type Entry = z.infer<typeof Entry>;
export type FileEntry = Extract<Entry, { kind: "file" }>;
export type Message<Name extends keyof typeof Messages> = z.infer<(typeof Messages)[Name]>;

export function read<Name extends keyof typeof Messages>(name: Name, payload: Buffer): Message<Name> {
  return parseReply(Messages[name], parseMessage(payload)) as Message<Name>;
}

/** A stream's frames, a chunk's worth at a time. It is read only as fast as they are used. */
export async function* framesOf(stream: Duplex): AsyncGenerator<[number, Buffer][]> {
  let frames: [number, Buffer][] = [];
  const decoder = new FrameDecoder((...frame) => frames.push(frame));
  for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
    decoder.push(chunk as Buffer);
    yield frames;
    frames = [];
  }
}

/** Runs one end of a transfer, and closes its stream with the failure if there is one. */
export function serveEnd(
  stream: Duplex,
  caller: Caller,
  side: "source" | "dest",
  work: (onOrders: () => void) => Promise<void>,
): void {
  const close = (last?: Buffer): unknown => stream.writableEnded || stream.end(last, () => stream.destroy());
  const fail = (cause: unknown): void => {
    const error = MeshError.from(cause);
    caller.conclude(error.status === 403 ? "refused" : "failed", { error: error.code });
    close(
      messageFrame(TransferFrame.error, { side: cause instanceof SourceError ? "source" : side, ...error.toJSON() }),
    );
  };
  onAbort(caller.signal, () => fail(caller.signal.reason));
  const deadline = setTimeout(() => fail(new MeshError("invalid_argument", "No orders came.")), ORDERS_MS);
  stream.once("close", () => clearTimeout(deadline));
  work(() => clearTimeout(deadline)).then(() => close(), fail);
}

/** The sender's failure, which the receiver passes back to the caller. */
export class SourceError extends MeshError {}

const HOST = process.platform === "linux" ? bootId() : hostname();

/**
 * One of these is equal for one file however it is reached: the first by two daemons on one computer, the second by
 * two computers that share a disk. Clones of one disk also agree on the second, so only a move goes by it.
 */
export function identitiesOf({ dev, ino, ctimeMs }: Stats, isMove: boolean): string[] {
  return [`${HOST} ${dev} ${ino}`, ...(isMove ? [`${ino} ${ctimeMs}`] : [])];
}

/** Paths are kept as bytes, one a character. These convert for the system, from text, and for people. */
export const raw = (path: string): Buffer => Buffer.from(path, "latin1");
export const toBytes = (text: string): string => Buffer.from(text).toString("latin1");
export const shown = (path: string): string => raw(path).toString();

/** Small files are handled with synchronous calls, which are several times faster. This keeps them from hogging the daemon. */
export class Pacer {
  #since = performance.now();

  get isDue(): boolean {
    return performance.now() - this.#since > 4;
  }

  async rest(): Promise<void> {
    await new Promise(setImmediate);
    this.#since = performance.now();
  }
}
