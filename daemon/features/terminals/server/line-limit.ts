import { MeshError } from "../../../base/errors.js";
import { exactCount } from "../../../base/text.js";

/** The kernel drops the rest of a longer line, and passes on what is left. */
export const MAX_LINE_BYTES = process.platform === "linux" ? 4095 : 1023;
/** Each sends the line or discards it: LF, CR, Ctrl-C, Ctrl-D, Ctrl-U, Ctrl-Z and Ctrl-\. */
const LINE_ENDS = new Set([0x0a, 0x0d, 0x03, 0x04, 0x15, 0x1a, 0x1c]);

/** Refuses input that a terminal in canonical mode would cut short. A line may come in several writes. */
export class LineLimit {
  #unfinished = 0;

  check(bytes: Buffer, isCanonical: () => boolean): void {
    let length = this.#unfinished;
    let longest = 0;
    for (const byte of bytes) {
      length = LINE_ENDS.has(byte) ? 0 : length + 1;
      longest = Math.max(longest, length);
    }
    if (longest > MAX_LINE_BYTES && isCanonical()) {
      const limit = `This terminal's program now takes lines of at most ${exactCount(MAX_LINE_BYTES, "byte")}`;
      throw new MeshError("too_large", `${limit}, and this line has ${exactCount(longest)}. None of this was sent.`, {
        suggestion:
          "Put the text in a file (file_write), or send shorter lines. Ctrl-U discards a line that was begun.",
      });
    }
    // Outside canonical mode the program has already taken them.
    this.#unfinished = length > MAX_LINE_BYTES ? 0 : length;
  }
}
