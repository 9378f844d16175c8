import { Predictor } from "../../dist/cli/terminal/prediction/predictor.js";
import { coreOf, createEmulator } from "../../dist/daemon/features/terminals/emulator.js";

/** A person's terminal behind a predictor, beside one that gets only the program's output. */
export class Typist {
  typed = 0;
  /** Every row that the cursor has been on, at every moment. */
  seen = new Set();

  constructor(size = { cols: 60, rows: 6 }) {
    this.predictor = new Predictor(size);
    this.shown = createEmulator(size);
    this.plain = createEmulator(size);
  }

  type(...keys) {
    for (const key of keys) {
      this.typed += Buffer.byteLength(key);
      this.draw(this.predictor.type(Buffer.from(key), this.typed));
    }
    return this;
  }

  output(output) {
    coreOf(this.plain)._inputHandler.parse(Buffer.from(output));
    return this.draw(this.predictor.output(Buffer.from(output)));
  }

  received(count = this.typed) {
    return this.draw(this.predictor.received(count));
  }

  overdue(count = this.typed) {
    return this.draw(this.predictor.overdue(count));
  }

  draw(output) {
    if (output.length > 0) coreOf(this.shown)._inputHandler.parse(Buffer.from(output));
    this.seen.add(this.row);
    return this;
  }

  /** With a bar for the cursor, and brackets around what is underlined. */
  get row() {
    const { active } = this.shown.buffer;
    const line = active.getLine(active.baseY + active.cursorY);
    const cells = Array.from({ length: line.length }, (_, at) => {
      const cell = line.getCell(at);
      return (
        (at === active.cursorX ? "|" : "") + (cell.isUnderline() ? `[${cell.getChars()}]` : cell.getChars() || " ")
      );
    });
    return cells.join("").replaceAll("][", "").trimEnd();
  }
}
