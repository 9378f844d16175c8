/* eslint-disable no-control-regex -- escape sequences are the subject */
import { toWholeCharacter } from "../utf8.js";

/** A sequence that is still open after this many bytes is treated as text, so that it cannot hide what follows. */
export const MAX_SEQUENCE_BYTES = 4096;

/** A control sequence (with its parameters and final letter), a string such as a title, or a short escape. */
export const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|[\]PX^_][^\x07\x1b]{0,4096}(?:\x07|\x1b\\)|[ -/]*[0-~])/;
const UNFINISHED = /\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)$/;

/** How much of `bytes` can be taken without splitting a character or an escape sequence. */
export function wholeLength(bytes: Buffer): number {
  const from = Math.max(0, bytes.length - MAX_SEQUENCE_BYTES);
  const escape = bytes.indexOf(0x1b, from);
  const open = escape < 0 ? null : UNFINISHED.exec(bytes.toString("latin1", escape));
  return open ? escape + open.index : toWholeCharacter(bytes).length;
}
