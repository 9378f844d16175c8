/** The sender's half of rsync's algorithm: it finds the blocks that the receiver already has, at any offset. */
import { CHUNK_BYTES, type Run } from "../content.js";
import { rolled, strongHash, weakHash, type Signature } from "./signature.js";

/** In data that repeats, many places begin as some block does. Only this many are tried in the length of a block. */
const MAX_TRIES = 8;
/** A table of the weak hashes' top bits spares most places a look-up in the set. */
const FILTER_BITS = 20;

/** The `length` bytes at `offset` are in the receiver's file at `from`. */
export interface Reuse {
  offset: number;
  from: number;
  length: number;
}

interface Match {
  at: number;
  from: number;
}

/** `runs`, with what the receiver has replaced by references to it. */
export function* difference(runs: Iterable<Run>, signature: Signature, hashKey: string): Generator<Run | Reuse, void> {
  const { blockBytes } = signature;
  const finder = new BlockFinder(signature, hashKey);
  const buffer = Buffer.allocUnsafeSlow(CHUNK_BYTES + 2 * blockBytes);
  let offset = 0;
  let length = 0;

  /** Unless `isLast`, it leaves the end of the buffer, where a block may run on into what is read next. */
  function* drain(isLast: boolean): Generator<Run | Reuse, void> {
    const window = buffer.subarray(0, length);
    const pieces: (Run | Reuse)[] = [];
    let sent = 0;
    const sendUpTo = (end: number): void => {
      if (end > sent) pieces.push({ offset: offset + sent, bytes: Buffer.from(window.subarray(sent, end)) });
    };
    let at = 0;
    while (at + (isLast ? 1 : 2) * blockBytes <= length) {
      const match = finder.find(window, at);
      at = (match?.at ?? at) + blockBytes;
      if (!match) continue;
      sendUpTo(match.at);
      sent = at;
      const last = pieces.at(-1);
      if (last && "from" in last && last.from + last.length === match.from) last.length += blockBytes;
      else pieces.push({ offset: offset + match.at, from: match.from, length: blockBytes });
    }
    if (isLast) at = length;
    sendUpTo(at);
    buffer.copyWithin(0, at, length);
    offset += at;
    length -= at;
    yield* pieces;
  }

  for (const run of runs) {
    if (run.offset !== offset + length) {
      yield* drain(true);
      offset = run.offset;
    }
    length += run.bytes.copy(buffer, length);
    yield* drain(false);
  }
  yield* drain(true);
}

class BlockFinder {
  readonly #filter = new Uint8Array(2 ** FILTER_BITS);

  constructor(
    private readonly signature: Signature,
    private readonly hashKey: string,
  ) {
    for (const weak of signature.weak) this.#filter[weak >>> (32 - FILTER_BITS)] = 1;
  }

  /** The first known block that starts less than a block's length after `start`. */
  find(window: Buffer, start: number): Match | undefined {
    const { blockBytes, weak, offsets } = this.signature;
    const filter = this.#filter;
    const last = Math.min(start + blockBytes - 1, window.length - blockBytes);
    const tried: number[] = [];
    for (let at = start, hash = weakHash(window, at); at <= last; hash = rolled(hash, window, at++)) {
      if (filter[hash >>> (32 - FILTER_BITS)] === 0 || tried.includes(hash) || !weak.has(hash)) continue;
      const from = offsets.get(strongHash(window.subarray(at, at + blockBytes), this.hashKey));
      if (from !== undefined) return { at, from };
      if (tried.push(hash) === MAX_TRIES) break;
    }
    return undefined;
  }
}
