/**
 * Patterns as in rsync: one with no slash matches a name at any depth, a leading slash anchors it at the source, and a
 * closing slash matches only folders. They come from peers, so all are matched in one pass with no backtracking: each token
 * is one bit, which is set while the path so far fits the tokens before it.
 */
export function matcher(patterns: string[]): (relativePath: string, isFolder: boolean) => boolean {
  const lastMatch = matcherOf(patterns.flatMap(variantsOf).map(tokensOf));
  return (path, isFolder) => lastMatch(path, isFolder) >= 0;
}

/** The index of the last pattern that matches, or -1. */
type LastMatch = (relativePath: string, isFolder: boolean) => number;

/** Patterns as in gitignore(5), without their `!`. There a slash in the middle anchors a pattern too. */
export function gitMatcher(patterns: string[]): LastMatch {
  return matcherOf(patterns.map(gitTokensOf));
}

function matcherOf(patterns: Token[][]): LastMatch {
  const automaton = new Automaton(patterns.flat());
  const patternAt = patterns.flatMap((tokens, index) => tokens.map(() => index));
  /** The state at each folder above the last path, so that a walk pays only for each name. */
  const ancestors = [{ prefix: "", state: automaton.start }];
  return (path, isFolder) => {
    ancestors.length = ancestors.findLastIndex(({ prefix }) => path.startsWith(prefix)) + 1;
    for (;;) {
      const { prefix, state } = ancestors.at(-1) as (typeof ancestors)[number];
      const end = path.indexOf("/", prefix.length) + 1;
      if (end === 0)
        return patternAt[automaton.lastEnd(automaton.advance(state, path.slice(prefix.length)), isFolder)] ?? -1;
      ancestors.push({ prefix: path.slice(0, end), state: automaton.advance(state, path.slice(prefix.length, end)) });
    }
  };
}

/** `star` is `*`, `stars` is `**`, and `folders` is any number of whole folders. */
type Token =
  | { kind: "start" | "any" | "star" | "stars" | "folders" | "end" | "folderEnd" }
  | { kind: "char"; code: number }
  | { kind: "set"; isNegated: boolean; ranges: number[] };

const SLASH = 0x2f;
/** The first member may be a `]`. No text fits two of the choices, so a set that is never closed costs little. */
const SET = String.raw`\[(?:[!^]|(?![!^]))(?:\]|(?!\]))(?:\[:[a-z]+:\]|\[(?!:[a-z]+:\])|\\.|[^[\]\\])*\]`;
const TOKEN = new RegExp(String.raw`(?<=^|/)(?:\*{2,}/)+|\*+|${SET}|\\?.`, "gsu");
const SET_MEMBER = /\[:([a-z]+):\]|\\?(.)(?:-\\?(.))?/gsu;
/** Each is pairs of first and last characters. */
const CLASSES = new Map(
  Object.entries({
    alnum: "09AZaz",
    alpha: "AZaz",
    blank: "\t\t  ",
    cntrl: "\0\x1f\x7f\x7f",
    digit: "09",
    graph: "!~",
    lower: "az",
    print: " ~",
    punct: "!/:@[`{~",
    space: "\t\r  ",
    upper: "AZ",
    xdigit: "09AFaf",
  }),
);
/** At most 8 KiB each. */
const MAX_CACHED_CHARS = 512;

/** `folder/***` also means the folder itself, and with no wildcard a backslash may also be just that. */
function variantsOf(pattern: string): string[] {
  if (/.\/\*{3,}\/?$/s.test(pattern)) return [pattern, pattern.replace(/\*+\/?$/, "")];
  return pattern.includes("\\") && !/[*?[]/.test(pattern) ? [pattern, pattern.replaceAll("\\", "\\\\")] : [pattern];
}

function tokensOf(pattern: string): Token[] {
  const body = pattern.replace(/^\.?\/|\/$/g, "");
  const whole = /^\.?\//.test(pattern) ? body : `**/${body}`;
  return [
    { kind: "start" },
    ...(whole.match(TOKEN) ?? []).map(tokenOf),
    { kind: pattern.endsWith("/") ? "folderEnd" : "end" },
  ];
}

function gitTokensOf(pattern: string): Token[] {
  const body = pattern.replace(/\/$/, "");
  const texts: string[] = (body.includes("/") ? body.replace(/^\//, "") : `**/${body}`).match(TOKEN) ?? [];
  // A set that is never closed, or a backslash at the end, makes a pattern invalid.
  if (texts.includes("[") || texts.includes("\\")) return [];
  const isWholeName = (at: number): boolean => at === texts.length - 1 && (texts[at - 1] ?? "/").endsWith("/");
  return [
    { kind: "start" },
    ...texts.map((text, at) => tokenOf(/^\*+$/.test(text) && !isWholeName(at) ? "*" : text)),
    { kind: pattern.endsWith("/") ? "folderEnd" : "end" },
  ];
}

function tokenOf(text: string): Token {
  if (text.startsWith("**")) return { kind: text.endsWith("/") ? "folders" : "stars" };
  if (text === "*") return { kind: "star" };
  if (text === "?") return { kind: "any" };
  const [, negation, members] = /^\[([!^]?)(.+)\]$/s.exec(text) ?? [];
  if (members === undefined) return { kind: "char", code: codeOf(text.replace(/^\\(?=.)/s, "")) };
  const ranges = [...members.matchAll(SET_MEMBER)].flatMap(([, name, first = "", last = first]) =>
    (name === undefined ? [first, last] : [...(CLASSES.get(name) ?? "")]).map(codeOf),
  );
  return { kind: "set", isNegated: negation !== "", ranges };
}

function codeOf(char: string): number {
  return char.codePointAt(0) ?? 0;
}

/** A bit for each token. */
type Bits = Int32Array;

class Automaton {
  readonly start: Bits;
  readonly #repeating: Bits;
  readonly #stars: Bits;
  readonly #folders: Bits;
  readonly #ends: { file: Bits; folder: Bits };
  /** The wildcards that take a slash, and those that take any other character. */
  readonly #wildcards: { slash: Bits; other: Bits };
  readonly #chars = new Map<number, number[]>();
  readonly #sets: { at: number; isNegated: boolean; ranges: number[] }[] = [];
  readonly #consumers = new Map<number, Bits>();

  constructor(tokens: Token[]) {
    const bitsOf = (...kinds: Token["kind"][]): Bits => {
      const bits = new Int32Array(Math.ceil(tokens.length / 32));
      for (const [at, { kind }] of tokens.entries()) if (kinds.includes(kind)) setBit(bits, at);
      return bits;
    };
    this.#repeating = bitsOf("star", "stars", "folders");
    this.#stars = bitsOf("star", "stars");
    this.#folders = bitsOf("folders");
    this.#ends = { file: bitsOf("end"), folder: bitsOf("end", "folderEnd") };
    this.#wildcards = { slash: bitsOf("stars", "folders"), other: bitsOf("any", "star", "stars", "folders") };
    tokens.forEach((token, at) => {
      if (token.kind === "set") this.#sets.push({ at, ...token });
      if (token.kind !== "char") return;
      const places = this.#chars.get(token.code) ?? [];
      places.push(at);
      this.#chars.set(token.code, places);
    });
    this.start = bitsOf("start");
    this.#step(this.start, bitsOf("start"), true);
  }

  advance(from: Bits, text: string): Bits {
    const state = from.slice();
    for (const char of text) this.#step(state, this.#consumersOf(codeOf(char)), char === "/");
    return state;
  }

  /** The last token that ends a pattern and has been reached, or -1. */
  lastEnd(state: Bits, isFolder: boolean): number {
    const ends = isFolder ? this.#ends.folder : this.#ends.file;
    for (let at = state.length - 1; at >= 0; at--) {
      const reached = (state[at] as number) & (ends[at] as number);
      if (reached !== 0) return 32 * at + 31 - Math.clz32(reached);
    }
    return -1;
  }

  /** A token that consumes the character activates the next, or stays active if it repeats. Optional ones are skipped. */
  #step(state: Bits, consumers: Bits, isAfterSlash: boolean): void {
    const repeating = this.#repeating;
    const stars = this.#stars;
    const folders = this.#folders;
    let carry = 0;
    for (let at = 0; at < state.length; at++) {
      const taken = (state[at] as number) & (consumers[at] as number);
      const moving = taken & ~(repeating[at] as number);
      let word = (taken ^ moving) | (moving << 1) | carry;
      const pastFolders = isAfterSlash ? word & (folders[at] as number) : 0;
      word |= pastFolders << 1;
      const pastStars = word & (stars[at] as number);
      state[at] = word | (pastStars << 1);
      carry = (moving | pastFolders | pastStars) >>> 31;
    }
  }

  #consumersOf(code: number): Bits {
    const known = this.#consumers.get(code);
    if (known) return known;
    const bits = (code === SLASH ? this.#wildcards.slash : this.#wildcards.other).slice();
    for (const at of this.#chars.get(code) ?? []) setBit(bits, at);
    for (const { at, isNegated, ranges } of code === SLASH ? [] : this.#sets) {
      if (isInRanges(code, ranges) !== isNegated) setBit(bits, at);
    }
    if (this.#consumers.size === MAX_CACHED_CHARS) this.#consumers.clear();
    this.#consumers.set(code, bits);
    return bits;
  }
}

function isInRanges(code: number, ranges: number[]): boolean {
  for (let at = 0; at < ranges.length; at += 2) {
    if (code >= (ranges[at] as number) && code <= (ranges[at + 1] as number)) return true;
  }
  return false;
}

function setBit(bits: Bits, at: number): void {
  bits[at >> 5] = (bits[at >> 5] as number) | (1 << (at & 31));
}
