const [TILDE, DOT, CR, LF] = [0x7e, 0x2e, 0x0d, 0x0a];
const [PASTE_START, PASTE_END] = ["\x1b[200~", "\x1b[201~"];

/** As in ssh: at the start of a line, `~.` detaches and `~~` types one tilde. Pasted text is left alone. */
export class EscapeKeys {
  #isLineStart = true;
  #holdsTilde = false;
  #isPasting = false;
  #recent = "";

  filter(typed: Buffer): { bytes: Buffer; wantsDetach: boolean } {
    const passed: number[] = [];
    for (const byte of typed) {
      const heldTilde = this.#holdsTilde;
      if (heldTilde && byte === DOT) return { bytes: Buffer.from(passed), wantsDetach: true };
      this.#holdsTilde = !heldTilde && byte === TILDE && this.#isLineStart && !this.#isPasting;
      if (heldTilde && byte !== TILDE) passed.push(TILDE);
      if (!this.#holdsTilde) passed.push(byte);
      this.#isLineStart = byte === CR || byte === LF;
      this.#recent = (this.#recent + String.fromCharCode(byte)).slice(-PASTE_START.length);
      this.#isPasting = this.#recent === PASTE_START || (this.#isPasting && this.#recent !== PASTE_END);
    }
    return { bytes: Buffer.from(passed), wantsDetach: false };
  }
}
