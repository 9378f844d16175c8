/* eslint-disable no-control-regex -- escape sequences are the subject */
import { wholeLength } from "../../base/terminal-text/escapes.js";

/** A control sequence that may switch something, an operating system command, or a short escape or shift. */
const SWITCH =
  /\x1b\[([?<=>]?)([\d;]*)([hltu]| q|!p|(?<=>[\d;]*)[mn])|\x1b\](\d+);?([^\x07\x1b]{0,4096})(?:\x07|\x1b\\)|(\x1b[()*+][0-~]|\x1b[=>c78]|[\x0e\x0f])/g;
const ALTERNATE_SCREEN = [47, 1047, 1049];
/** VT52, the width of the screen and saving the cursor: actions, which must not be repeated. */
const NOT_MODES = [2, 3, 1048];
/** On by default: wrapping, key repeat and the cursor. */
const ON_BY_DEFAULT = [7, 8, 25];
const ORIGIN = 6;
const SYNCHRONIZED_OUTPUT = 2026;
const CHARSETS = ["(", ")", "*", "+", "shift"];
const SOFT_RESET = ["?1", "?7", "?25", "?66", "4", "keypad", ...CHARSETS];
/** Room for a whole palette and every mode that terminals know. */
const MAX_SETTINGS = 512;
/** Deeper than terminals' own stacks of titles and keyboard modes. */
const MAX_DEPTH = 16;

/** The kitty keyboard protocol's flags, of which each screen has a stack. */
class KeyboardStack {
  #flags = [0];
  #deepest = 0;
  #wasBaseSet = false;

  apply(prefix: string, [value = 0, how = 1]: number[]): void {
    if (prefix === ">" && this.#flags.length <= MAX_DEPTH) this.#flags.push(value);
    if (prefix === "<") this.#flags = this.#flags.slice(0, -(value || 1));
    if (this.#flags.length === 0) this.#flags = [0];
    if (prefix === "=") {
      const old = this.#flags.pop() ?? 0;
      this.#wasBaseSet ||= this.#flags.length === 0;
      this.#flags.push(how === 2 ? old | value : how === 3 ? old & ~value : value);
    }
    this.#deepest = Math.max(this.#deepest, this.#flags.length - 1);
  }

  on(): string {
    return this.#flags.map((flags, depth) => (depth > 0 ? `\x1b[>${flags}u` : flags ? `\x1b[=${flags}u` : "")).join("");
  }

  off(isInSync: boolean): string {
    const isBaseSet = isInSync ? this.#flags[0] !== 0 : this.#wasBaseSet;
    return "\x1b[<u".repeat(isInSync ? this.#flags.length - 1 : this.#deepest) + (isBaseSet ? "\x1b[=0u" : "");
  }
}

/** What a program's output has switched on in a terminal, and the output that undoes it or does it again. */
export class TerminalModes {
  /** In the order of their last change, since some cancel others. */
  readonly #settings = new Map<string, { on: string; off: string }>();
  readonly #keyboards = { normal: new KeyboardStack(), alternate: new KeyboardStack() };
  #screen: "normal" | "alternate" = "normal";
  #isOriginSet = false;
  #savedCharsets: string[] = [];
  #title = "";
  readonly #savedTitles: string[] = [];
  #unfinished: Buffer = Buffer.alloc(0);

  feed(output: Buffer): void {
    const bytes = this.#unfinished.length > 0 ? Buffer.concat([this.#unfinished, output]) : output;
    const whole = wholeLength(bytes);
    this.#unfinished = Buffer.from(bytes.subarray(whole));
    for (const match of bytes.toString("latin1", 0, whole).matchAll(SWITCH)) {
      const [sequence, prefix = "", parameters = "", final, command, text = ""] = match;
      if (final) this.#control(sequence, prefix, parameters.split(";").map(Number), final);
      else if (command) this.#command(Number(command), Buffer.from(text, "latin1").toString());
      else this.#escape(sequence);
    }
  }

  /** For the terminal that has been shown all of the output. It ends on the normal screen. */
  off(): string {
    // Leaving origin mode sends the cursor to the top, where a prompt would overwrite what is there.
    const origin = this.#isOriginSet ? "\x1b[?6l\x1b[r\x1b[999H" : "";
    return this.#off(true) + origin + "\x1b[23;0t".repeat(this.#savedTitles.length);
  }

  /** For a terminal that may have been left at any point of the output. */
  offFromAnywhere(): string {
    return `${this.#off(false)}\x1b[?1049l\x1b[?6l`;
  }

  /** To be written while that screen is showing. */
  keyboardOn(screen: "normal" | "alternate"): string {
    return this.#keyboards[screen].on();
  }

  /** Everything but the keyboard, the choice of screen and what moves the cursor. */
  on(): string {
    const titles = this.#savedTitles.map((title) => `${title}\x1b[22;0t`).join("") + this.#title;
    return titles + [...this.#settings.values()].map(({ on }) => on).join("");
  }

  #off(isInSync: boolean): string {
    const alternate = this.#keyboards.alternate.off(isInSync);
    const isOnAlternate = isInSync && this.#screen === "alternate";
    const leave = isOnAlternate ? `${alternate}\x1b[?1049l` : alternate && `\x1b[?1049h${alternate}\x1b[?1049l`;
    const settings = [...this.#settings.values()].map(({ off }) => off).join("");
    return leave + this.#keyboards.normal.off(isInSync) + settings;
  }

  #set(name: string, on: string, off: string): void {
    this.#settings.delete(name);
    if (this.#settings.size < MAX_SETTINGS) this.#settings.set(name, { on, off });
  }

  #reset(names: Iterable<string>): void {
    for (const name of names) {
      const setting = this.#settings.get(name);
      if (setting) setting.on = "";
    }
  }

  #control(sequence: string, prefix: string, values: number[], final: string): void {
    const [first = 0] = values;
    if (final === "h" || final === "l") for (const mode of values) this.#mode(prefix, mode, final);
    if (final === "u") this.#keyboards[this.#screen].apply(prefix, values);
    // Key modifier options, of which modifyOtherKeys is the fourth.
    if (final === "m" || final === "n") this.#set(`>${first}`, sequence, `\x1b[>${first}m`);
    if (final === " q") this.#set("cursor", sequence, "\x1b[0 q");
    if (final === "!p") this.#reset(SOFT_RESET);
    if (final !== "t" || prefix || values[1] === 1) return;
    if (first === 22 && this.#savedTitles.length < MAX_DEPTH) this.#savedTitles.push(this.#title);
    if (first === 23) this.#title = this.#savedTitles.pop() ?? this.#title;
  }

  #mode(prefix: string, mode: number, final: string): void {
    const sequence = (state: string): string => `\x1b[${prefix}${mode}${state}`;
    // Of the standard modes, terminals act on these: keyboard lock, insert and newline.
    if (prefix === "" && [2, 4, 20].includes(mode)) this.#set(String(mode), sequence(final), sequence("l"));
    if (prefix !== "?" || NOT_MODES.includes(mode)) return;
    if (ALTERNATE_SCREEN.includes(mode)) this.#screen = final === "h" ? "alternate" : "normal";
    else if (mode === ORIGIN) this.#isOriginSet = final === "h";
    else {
      // Synchronized output would hold the redraw itself back.
      const on = mode === SYNCHRONIZED_OUTPUT ? "" : sequence(final);
      this.#set(`?${mode}`, on, sequence(ON_BY_DEFAULT.includes(mode) ? "h" : "l"));
    }
  }

  #command(command: number, text: string): void {
    const sequence = (body: string | number): string => `\x1b]${body}\x07`;
    const parts = text.split(";");
    if (command === 0 || command === 2) this.#title = sequence(`${command};${text}`);
    if (command === 22) this.#set("pointer", sequence(`22;${text}`), sequence("22;"));
    if (command === 4) {
      for (const [, index, colour] of text.matchAll(/(?:^|;)(\d+);([^;]+)/g))
        if (colour !== "?") this.#set(`palette ${index}`, sequence(`4;${index};${colour}`), sequence(`104;${index}`));
    }
    if (command === 104) {
      const all = [...this.#settings.keys()].filter((name) => name.startsWith("palette"));
      this.#reset(text ? parts.map((index) => `palette ${index}`) : all);
    }
    // The colours of the text, the background, the cursor and so on. Each further value sets the next of them.
    if (command >= 10 && command <= 19) {
      for (const [offset, colour] of parts.slice(0, 20 - command).entries()) {
        const which = command + offset;
        if (colour !== "?") this.#set(`colour ${which}`, sequence(`${which};${colour}`), sequence(100 + which));
      }
    }
    if (command >= 110 && command <= 119) this.#reset([`colour ${command - 100}`]);
  }

  #escape(sequence: string): void {
    const kind = sequence.charAt(1);
    if (kind === "") this.#set("shift", sequence, "\x0f");
    if (CHARSETS.includes(kind)) this.#set(kind, sequence, `\x1b${kind}B`);
    if (kind === "=" || kind === ">") this.#set("keypad", sequence, "\x1b>");
    // The character sets are saved and restored with the cursor.
    if (kind === "7") this.#savedCharsets = CHARSETS.flatMap((name) => this.#settings.get(name)?.on || []);
    if (kind === "8") {
      this.#reset(CHARSETS);
      for (const saved of this.#savedCharsets) this.#escape(saved);
    }
    if (kind === "c") {
      this.#reset(this.#settings.keys());
      for (const keyboard of Object.values(this.#keyboards)) keyboard.apply("<", [Infinity]);
      this.#screen = "normal";
      this.#isOriginSet = false;
    }
  }
}
