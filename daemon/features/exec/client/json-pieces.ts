/** JSON for a reply whose text may be large. A control character takes six bytes there, so it is never held whole. */

const PIECE_CHARS = 16 * 1024;

/** `object` has at least one field, and no large value but its strings. */
export function* jsonPieces(object: object): Generator<string> {
  let before = "{";
  for (const [name, value] of Object.entries(object)) {
    if (value === undefined) continue;
    yield `${before}${JSON.stringify(name)}:`;
    yield* typeof value === "string" ? stringPieces(value) : [JSON.stringify(value)];
    before = ",";
  }
  yield "}";
}

function* stringPieces(text: string): Generator<string> {
  yield '"';
  // A character that is cut in two comes out as two escapes in a row, which is how JSON spells it.
  for (let start = 0; start < text.length; start += PIECE_CHARS) {
    yield JSON.stringify(text.slice(start, start + PIECE_CHARS)).slice(1, -1);
  }
  yield '"';
}
