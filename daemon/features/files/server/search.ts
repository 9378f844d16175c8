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
  match?: Match;
  /** Of a second match. The search stops there. */
  secondLine?: number;
  ends: LineEnds;
  /** False for a file with no named encoding that is not UTF-8. */
  isValid: boolean;
}

interface PlacedPiece extends Piece {
  offset: number;
  isValid: boolean;
}

export async function search(file: OpenFile, text: string, encoding: Encoding | undefined): Promise<Findings> {
  const wanted = encoding ? text : Buffer.from(text).toString("latin1");
  const found: Findings = { ends: { crlf: 0, lf: 0 }, isValid: true };
  // A match may lie across pieces, so the last few are kept.
  const kept: PlacedPiece[] = [];
  let window = "";

  function offsetOf(index: number): number {
    for (const piece of kept) {
      if (index <= piece.text.length) return piece.offset + (encoding?.offsetOf(piece, index) ?? index);
      index -= piece.text.length;
    }
    throw new RangeError("The index is past the pieces that were kept.");
  }

  for await (const piece of piecesOf(file, encoding)) {
    const { crlf, lf } = countLineEnds(window.endsWith("\r") ? `\r${piece.text}` : piece.text);
    found.ends.crlf += crlf;
    found.ends.lf += lf;
    found.isValid &&= piece.isValid;
    const from = Math.max(0, window.length - wanted.length + 1);
    kept.push(piece);
    window += piece.text;
    for (let at = window.indexOf(wanted, from); at >= 0; at = window.indexOf(wanted, at + 1)) {
      const later = countLineEnds(window.slice(at));
      const line = 1 + found.ends.crlf + found.ends.lf - later.crlf - later.lf;
      if (found.match) return { ...found, secondLine: line };
      found.match = { start: offsetOf(at), end: offsetOf(at + wanted.length), line };
    }
    while (kept[0] && window.length - kept[0].text.length >= wanted.length) {
      window = window.slice(kept[0].text.length);
      kept.shift();
    }
  }
  return found;
}

/** With no encoding each byte is one character of the text, so that a file which is not UTF-8 can be searched too. */
async function* piecesOf(file: OpenFile, encoding: Encoding | undefined): AsyncGenerator<PlacedPiece> {
  const asBytes = (bytes: Buffer): Piece => ({ text: bytes.toString("latin1"), bytes });
  let offset = 0;
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunksOf(file)) {
    const bytes = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    const piece = encoding ? encoding.decode(bytes) : asBytes(toWholeCharacter(bytes));
    rest = bytes.subarray(piece?.bytes.length ?? 0);
    if (!piece) break;
    yield { ...piece, offset, isValid: Boolean(encoding) || isUtf8(piece.bytes) };
    offset += piece.bytes.length;
  }
  if (rest.length === 0) return;
  if (encoding) throw encoding.mismatch(file, offset);
  yield { ...asBytes(rest), offset, isValid: false };
}

export function countLineEnds(text: string): LineEnds {
  const ends = { crlf: 0, lf: 0 };
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) {
    if (text[at - 1] === "\r") ends.crlf++;
    else ends.lf++;
  }
  return ends;
}
