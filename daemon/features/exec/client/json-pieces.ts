/** Encodes JSON in pieces. A control character takes six bytes in JSON, so a large reply is never held whole. */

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
  // A surrogate pair that is split comes out as two escapes in a row, which is valid JSON.
  for (let start = 0; start < text.length; start += PIECE_CHARS) {
    yield JSON.stringify(text.slice(start, start + PIECE_CHARS)).slice(1, -1);
  }
  yield '"';
}
