/** Names the characters that come along when text is pasted from a web page or a word processor, and look right. */

const KINDS: [pattern: RegExp, name: string, remedy: string][] = [
  [/[\u00a0\u2007\u202f]/, "a no-break space", "delete it, or type a plain space in its place"],
  [/[^\P{Z} ]/u, "a special space", "delete it, or type a plain space in its place"],
  [/\ufeff/, "a byte order mark", "delete it"],
  [/[\u200b-\u200d\u2060]/, "a zero-width character", "delete it"],
  [/[\p{Cf}]|[^\P{Cc}\t\r\n]/u, "an invisible character", "delete it"],
  [/[‘-‟«»″＂]/, "a curly quote", 'use straight quotes (") in place of curly ones'],
  [/[‐-―−]/, "a typographic dash", "type a plain hyphen in its place"],
  [/[\uff01-\uff5e]/, "a full-width character", "type the plain one in its place"],
  [/\ufffd/, "a byte that is not UTF-8", "delete it, or save the text as UTF-8"],
];
const ANY = new RegExp(KINDS.map(([pattern]) => pattern.source).join("|"), "u");

/** The first one in `text`, as in "a no-break space (U+00A0); delete it…". */
export function describeOddCharacter(text: string): string | undefined {
  const [odd] = ANY.exec(text) ?? [];
  if (odd === undefined) return undefined;
  const [, name, remedy] = KINDS.find(([pattern]) => pattern.test(odd)) ?? [];
  return `${name} (${codePointOf(odd)}); ${remedy}`;
}

export function codePointOf(character: string): string {
  return `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
}
