/** Looks for a text in a file of any size, and counts the file's line ends on the way. */
import { isUtf8 } from "node:buffer";
import { toWholeCharacter } from "../../../base/utf8.js";
import type { Encoding, Piece } from "./encoding.js";
import { chunksOf, type OpenFile } from "./regular-file.js";

export interface LineEnds {
  crlf: number;
  /** With no CR before it. */
  lf: number;
}

/** In bytes. */
export interface Match {
  start: number;
  end: number;
  line: number;
}

export interface Findings {
  matches: Match[];
  ends: LineEnds;
  /** False for a file with no named encoding that is not UTF-8. */
  isValid: boolean;
}

interface PlacedPiece extends Piece {
  /** Where it starts in the file's bytes, and in its text. */
  offset: number;
  index: number;
  isValid: boolean;
}

export interface FindOptions {
  encoding: Encoding | undefined;
  /** The search stops at this many matches. */
  limit: number;
  mayOverlap: boolean;
}

export async function findText(file: OpenFile, text: string, options: FindOptions): Promise<Findings> {
  const { encoding, limit, mayOverlap } = options;
  const wanted = encoding ? text : Buffer.from(text).toString("latin1");
  const found: Findings = { matches: [], ends: { crlf: 0, lf: 0 }, isValid: true };
  // A match may lie across pieces, so the last few are kept. `window` is their text.
  const kept: PlacedPiece[] = [];
  let window = "";
  let searchFrom = 0;
  const startOffset = offsetFinder(kept, encoding);
  const endOffset = offsetFinder(kept, encoding);

  for await (const piece of piecesOf(file, encoding)) {
    const { crlf, lf } = countLineEnds(window.endsWith("\r") ? `\r${piece.text}` : piece.text);
    found.ends.crlf += crlf;
    found.ends.lf += lf;
    found.isValid &&= piece.isValid;
    const base = piece.index - window.length;
    kept.push(piece);
    window += piece.text;
    let previous: { at: number; line: number } | undefined;
    for (let at; (at = window.indexOf(wanted, searchFrom - base)) >= 0;) {
      const line = previous
        ? previous.line + countNewlines(window.slice(previous.at, at))
        : 1 + found.ends.crlf + found.ends.lf - countNewlines(window.slice(at));
      const match = { start: startOffset(base + at), end: endOffset(base + at + wanted.length), line };
      if (found.matches.push(match) === limit) return found;
      previous = { at, line };
      searchFrom = base + at + (mayOverlap ? 1 : wanted.length);
    }
    searchFrom = Math.max(searchFrom, base + window.length - wanted.length + 1);
    while (kept[0] && window.length - kept[0].text.length >= wanted.length) {
      window = window.slice(kept[0].text.length);
      kept.shift();
    }
  }
  return found;
}

/** Turns rising indexes of the text into offsets in the file. Each call decodes only what follows the last. */
function offsetFinder(pieces: PlacedPiece[], encoding: Encoding | undefined): (index: number) => number {
  if (!encoding) return (index) => index;
  let known = { index: 0, offset: 0 };
  return (index) => {
    const piece = pieces.findLast((candidate) => candidate.index <= index);
    if (!piece) throw new RangeError("The index is before the pieces that were kept.");
    const from = known.index > piece.index ? known : piece;
    const length = encoding.offsetOf(piece.bytes.subarray(from.offset - piece.offset), index - from.index);
    known = { index, offset: from.offset + length };
    return known.offset;
  };
}

/** With no encoding each byte is one character of the text, so that a file which is not UTF-8 can be searched too. */
async function* piecesOf(file: OpenFile, encoding: Encoding | undefined): AsyncGenerator<PlacedPiece> {
  const asBytes = (bytes: Buffer): Piece => ({ text: bytes.toString("latin1"), bytes });
  let offset = 0;
  let index = 0;
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunksOf(file)) {
    const bytes = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    const piece = encoding ? encoding.decode(bytes) : asBytes(toWholeCharacter(bytes));
    rest = bytes.subarray(piece?.bytes.length ?? 0);
    if (!piece) break;
    yield { ...piece, offset, index, isValid: Boolean(encoding) || isUtf8(piece.bytes) };
    offset += piece.bytes.length;
    index += piece.text.length;
  }
  if (rest.length === 0) return;
  if (encoding) throw encoding.mismatch(file, offset);
  yield { ...asBytes(rest), offset, index, isValid: false };
}

export function countLineEnds(text: string): LineEnds {
  const ends = { crlf: 0, lf: 0 };
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) {
    if (text[at - 1] === "\r") ends.crlf++;
    else ends.lf++;
  }
  return ends;
}

export function countNewlines(text: string): number {
  const { crlf, lf } = countLineEnds(text);
  return crlf + lf;
}
