/* eslint-disable no-control-regex -- escape sequences are the subject */
const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";
/** A key in the kitty keyboard protocol (code, shifted code, modifiers, event, text), or else one byte. */
const KEY = /\x1b\[(\d+)(?::(\d*))?(?::\d*)?(?:;(\d*)(?::(\d))?)?(?:;(\d+))?u|[^]/g;
const RELEASE = "3";
const MODIFIER_KEYS = { first: 57441, last: 57454 };
const SHIFT = 1;
const CAPS_AND_NUM_LOCK = 64 | 128;

/** As in ssh: at the start of a line, `~.` detaches and `~~` types one tilde. Pasted text is left alone. */
export class EscapeKeys {
  #isLineStart = true;
  #heldTilde = "";
  #isPasting = false;
  #recent = "";

  filter(typed: Buffer): { bytes: Buffer; wantsDetach: boolean } {
    let passed = "";
    for (const key of typed.toString("latin1").matchAll(KEY)) {
      const [sent] = key;
      const char = charOf(key);
      if (char === undefined) {
        passed += sent;
        continue;
      }
      const held = this.#heldTilde;
      if (held && char === ".") return { bytes: Buffer.from(passed, "latin1"), wantsDetach: true };
      this.#heldTilde = !held && char === "~" && this.#isLineStart && !this.#isPasting ? sent : "";
      if (char !== "~") passed += held;
      if (!this.#heldTilde) passed += sent;
      this.#isLineStart = char === "\r" || char === "\n";
      this.#recent = (this.#recent + sent).slice(-PASTE_START.length);
      this.#isPasting = this.#recent === PASTE_START || (this.#isPasting && this.#recent !== PASTE_END);
    }
    return { bytes: Buffer.from(passed, "latin1"), wantsDetach: false };
  }
}

/** Undefined for what is no keystroke: a key's release, or a modifier on its own. */
function charOf([sent, code, shifted, modifiers, event, text]: RegExpMatchArray): string | undefined {
  if (code === undefined) return sent;
  if (event === RELEASE || (Number(code) >= MODIFIER_KEYS.first && Number(code) <= MODIFIER_KEYS.last))
    return undefined;
  const held = (Number(modifiers || 1) - 1) & ~CAPS_AND_NUM_LOCK;
  const char = String.fromCharCode(Number(text || shifted || code));
  if (held === 0 || text || (held === SHIFT && shifted)) return char;
  // The terminal has not said what the shifted key types. On most keyboards this one gives the tilde.
  return held === SHIFT && char === "`" ? "~" : sent;
}
