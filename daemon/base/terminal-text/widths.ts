/** How many columns a character takes, as tmux counts them. */
import { createRequire } from "node:module";
import type { IUnicodeVersionProvider } from "@xterm/headless";

interface Addon {
  activate(terminal: { unicode: { register(provider: IUnicodeVersionProvider): void } }): void;
}

let unicode11: IUnicodeVersionProvider | undefined;

function loadUnicode11(): IUnicodeVersionProvider {
  const { Unicode11Addon } = createRequire(import.meta.url)("@xterm/addon-unicode11") as {
    Unicode11Addon: new () => Addon;
  };
  const providers: IUnicodeVersionProvider[] = [];
  new Unicode11Addon().activate({ unicode: { register: (provider) => providers.push(provider) } });
  return providers[0] as IUnicodeVersionProvider;
}

/** The marks and emoji that came after Unicode 11 are known from Node's own tables. */
const MARK = /[\p{Mn}\p{Me}\ud7b0-\ud7ff]/u;
const EMOJI = /(?!\p{Regional_Indicator})\p{Emoji_Presentation}/u;
const FIRST_MARK = 0x300;
const ZERO_WIDTH_JOINER = "\u200d";

/** In UTF-16 units; twice the longest emoji. Further marks are dropped. */
export const MAX_CELL_LENGTH = 32;

export function widthOf(code: number): 0 | 1 | 2 {
  if (code < FIRST_MARK) return 1;
  unicode11 ??= loadUnicode11();
  const width = unicode11.wcwidth(code);
  if (width !== 1) return width;
  const char = String.fromCodePoint(code);
  return MARK.test(char) ? 0 : EMOJI.test(char) ? 2 : 1;
}

/** Whether a character becomes part of the cell before the cursor, whose text is `cell`. */
export function joins(code: number, cell: string): boolean {
  return code >= FIRST_MARK && (widthOf(code) === 0 || cell.endsWith(ZERO_WIDTH_JOINER));
}
