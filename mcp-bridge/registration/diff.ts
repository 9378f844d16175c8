/** A settings file may be one long line, so an unchanged stretch of a line is shown only this far. */
const MAX_CONTEXT = 80;

/** The stretch that differs, as lines marked - and +. */
export function diff(before: string, after: string): string[] {
  const linesOf = (text: string): string[] => (text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/));
  const old = linesOf(before);
  const next = linesOf(after);
  const [head, tail] = commonEnds(old, next);
  const removed = old.slice(head, old.length - tail);
  const added = next.slice(head, next.length - tail);
  const [start, end] = commonEnds(removed.join("\n"), added.join("\n"));
  const mark = (sign: string, lines: string[]): string[] => {
    if (lines.length === 0) return [];
    const text = lines.join("\n");
    const from = Math.max(0, start - MAX_CONTEXT);
    const to = text.length - end + MAX_CONTEXT;
    const shown = `${from > 0 ? "…" : ""}${text.slice(from, to)}${to < text.length ? "…" : ""}`;
    return shown.split("\n").map((line) => `${sign} ${line}`);
  };
  return [...mark("-", removed), ...mark("+", added)];
}

function commonEnds(one: ArrayLike<string>, other: ArrayLike<string>): [head: number, tail: number] {
  const most = Math.min(one.length, other.length);
  let head = 0;
  let tail = 0;
  while (head < most && one[head] === other[head]) head++;
  while (head + tail < most && one[one.length - 1 - tail] === other[other.length - 1 - tail]) tail++;
  return [head, tail];
}
