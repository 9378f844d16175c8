/**
 * Patterns as in rsync: one with no slash matches a name at any depth, a leading slash anchors it at the source, and a
 * closing slash matches only folders. They are a peer's, so they are matched without backtracking.
 */
export function matcher(patterns: string[]): (relativePath: string, isFolder: boolean) => boolean {
  const rules = patterns.map((pattern) => ({
    isForFolders: pattern.endsWith("/"),
    isAnchored: /^\.?\//.test(pattern),
    tokens: (pattern.replace(/^\.?\/|\/$/g, "").match(/\*\*\/?|\[[!^]?[^\]]+\]|\\?[^]/gu) ?? []).map(compile),
  }));
  return (path, isFolder) =>
    rules.some((rule) => (isFolder || !rule.isForFolders) && matches(rule.tokens, [...path], rule.isAnchored));
}

interface Token {
  repeats: boolean;
  fits: (char: string) => boolean;
}

function compile(token: string): Token {
  if (token.startsWith("**")) return { repeats: true, fits: () => true };
  if (token === "*" || token === "?") return { repeats: token === "*", fits: (char) => char !== "/" };
  const [, negated, set] = /^\[([!^]?)(.+)\]$/su.exec(token) ?? [];
  if (set === undefined) return { repeats: false, fits: (char) => char === token.replace(/^\\(?=[^])/, "") };
  const ranges = [...set.matchAll(/([^])(?:-([^]))?/gu)];
  return {
    repeats: false,
    fits: (char) => ranges.some(([, low = "", high = low]) => char >= low && char <= high) !== Boolean(negated),
  };
}

function matches(tokens: Token[], path: string[], isAnchored: boolean): boolean {
  // Whether the tokens so far can end at each place in the path.
  let reached = Array.from({ length: path.length + 1 }, (_, at) => at === 0 || (!isAnchored && path[at - 1] === "/"));
  for (const { repeats, fits } of tokens) {
    const next = [repeats && reached[0] === true];
    for (const [at, char] of path.entries()) {
      next.push(
        repeats ? reached[at + 1] === true || (next[at] === true && fits(char)) : reached[at] === true && fits(char),
      );
    }
    reached = next;
  }
  return reached[path.length] === true;
}
