/** Text formatting that the daemon, the CLI and the bridge share. */

/** Escapes whatever could move a terminal's cursor or reorder its text. For all text that a peer can choose. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, escapeCharacter);
}

export function escapeCharacter(char: string): string {
  return `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

export function formatDuration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return plural(seconds, "second");
  if (seconds < 7200) return plural(Math.round(seconds / 60), "minute");
  if (seconds < 172_800) return plural(Math.round(seconds / 3600), "hour");
  return plural(Math.round(seconds / 86_400), "day");
}

export function formatAgo(time: string | number): string {
  return `${formatDuration(Date.now() - new Date(time).getTime())} ago`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return power === 0 ? `${Math.round(bytes)} B` : `${(bytes / 1024 ** power).toFixed(1)} ${"KMGT".charAt(power - 1)}iB`;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Quotes a word for a POSIX shell, if it needs that. */
export function shellQuote(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

export function joinEnds(start: string, omittedBytes: number, end: string): string {
  return `${start}\n[... ${omittedBytes} bytes left out ...]\n${end}`;
}

export function snakeCase(camelCase: string): string {
  return camelCase.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

type Units = [size: number, name: string][];

const TIMES: Units = [
  [86_400_000, "day"],
  [3_600_000, "hour"],
  [60_000, "minute"],
  [1000, "second"],
];
const SIZES: Units = [
  [2 ** 30, "GiB"],
  [2 ** 20, "MiB"],
  [2 ** 10, "KiB"],
];

/** For limits: the `exact` formatters never round, and use the largest unit that divides the value. */
export function exactTime(ms: number): string {
  const [size, name] = TIMES.find(([size]) => ms % size === 0 && ms > 0) ?? [1, ms === 0 ? "second" : "millisecond"];
  return exactCount(ms / size, name);
}

export function exactSize(bytes: number): string {
  const [size, name] = SIZES.find(([size]) => bytes % size === 0 && bytes > 0) ?? [];
  return size ? `${bytes / size} ${name}` : exactCount(bytes, "byte");
}

export function exactCount(count: number, noun?: string): string {
  const digits = String(count).replace(/\B(?=(\d{3})+$)/g, ",");
  return noun ? `${digits} ${noun}${count === 1 ? "" : "s"}` : digits;
}

const ODD_CHARACTERS: [pattern: RegExp, name: string, remedy: string][] = [
  [/[\u00a0\u2007\u202f]/, "a no-break space", "delete it, or type a plain space in its place"],
  [/[^\P{Z} ]/u, "a special space", "delete it, or type a plain space in its place"],
  [/\ufeff/, "a byte order mark", "delete it"],
  [/[\u200b-\u200d\u2060]/, "a zero-width character", "delete it"],
  [/[\p{Cf}]|[^\P{Cc}\t\r\n]/u, "an invisible character", "delete it"],
  [/[\u2018-\u201f\u00ab\u00bb\u2033\uff02]/, "a curly quote", 'use straight quotes (") in place of curly ones'],
  [/[\u2010-\u2015\u2212]/, "a typographic dash", "type a plain hyphen in its place"],
  [/[\uff01-\uff5e]/, "a full-width character", "type the plain one in its place"],
  [/\ufffd/, "a byte that is not UTF-8", "delete it, or save the text as UTF-8"],
];
const ANY_ODD_CHARACTER = new RegExp(ODD_CHARACTERS.map(([pattern]) => pattern.source).join("|"), "u");

/** Names the first look-alike or invisible character in pasted text, as in "a no-break space (U+00A0); delete it". */
export function describeOddCharacter(text: string): string | undefined {
  const [odd] = ANY_ODD_CHARACTER.exec(text) ?? [];
  if (odd === undefined) return undefined;
  const [, name, remedy] = ODD_CHARACTERS.find(([pattern]) => pattern.test(odd)) ?? [];
  return `${name} (${codePointOf(odd)}); ${remedy}`;
}

export function codePointOf(character: string): string {
  return `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
}
