/**
 * A search's glob. It is not given to ripgrep's `--glob`, which overrides .gitignore, so that `*` would search every
 * ignored folder.
 */
import { relative, sep } from "node:path";
import { MeshError } from "../../../../base/errors.js";
import { matcher } from "../../../../base/patterns.js";
import { isInside } from "../../../../platform/confinement.js";

const MAX_CHOICES = 64;
const BRACES = /(?<!\\)\{([^{}]*,[^{}]*)\}/;

export interface Glob {
  /** Arguments that spare ripgrep the files whose names cannot fit. */
  args: string[];
  fits(relativePath: string): boolean;
}

/** As in ripgrep, one with a slash starts at the folder that is searched, and one with a `!` first leaves files out. */
export function parseGlob(glob: string | undefined): Glob {
  if (glob === undefined) return { args: [], fits: () => true };
  const isNegated = glob.startsWith("!");
  const choices = expandBraces(glob.slice(Number(isNegated))).map((choice) => choice.replace(/^\.\//, "/"));
  // Leaving files out overrides nothing.
  if (isNegated) return { args: choices.map((choice) => `--glob=!${choice}`), fits: () => true };

  const patterns = choices.map((choice) => choice.replace(/\/$/, "/**"));
  const fits = matcher(patterns.map((pattern) => (/^[^/]+\//.test(pattern) ? `/${pattern}` : pattern)));
  // A colon would end the type's name, and a brace that is left is no choice.
  const names = patterns.map((pattern) => pattern.slice(pattern.lastIndexOf("/") + 1).replace(/\\?[:{}]/g, "?"));
  const args = [...names.map((name) => `--type-add=wanted:${name}`), "--type=wanted"];
  return { args: names.some((name) => /^\*+$/.test(name)) ? [] : args, fits: (path) => fits(path, false) };
}

/** Arguments that keep a search of `top` from entering `folder`. Both are real paths. */
export function skipFolder(top: string, folder: string): string[] {
  if (!isInside(top, folder)) return [];
  const names = relative(top, folder).split(sep);
  return [`--glob=!/${names.map((name) => name.replace(/[\\*?[\]{}]/g, "\\$&")).join("/")}/`];
}

function expandBraces(glob: string): string[] {
  const done: string[] = [];
  const pending = [glob];
  for (let next; (next = pending.pop()) !== undefined;) {
    const braces = BRACES.exec(next);
    if (!braces) done.push(next);
    for (const choice of braces?.[1]?.split(",") ?? []) pending.push(next.replace(BRACES, () => choice));
    if (done.length + pending.length > MAX_CHOICES)
      throw new MeshError("invalid_argument", `The glob's braces give more than ${MAX_CHOICES} choices.`);
  }
  return done;
}
