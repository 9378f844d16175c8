/** The syntax of MACHINES: one machine, `a,b`, `@TAG` or `@all`. A machine's name has no comma, and no @ at its start. */

/** Whether the text may stand for several machines. Its output has the form for several even if it finds only one. */
export function isSelector(typed: string): boolean {
  return typed.trimStart().startsWith("@") || typed.includes(",");
}

/** Each part is a `[USER@]MACHINE` or a `@TAG`. */
export function selectorParts(typed: string): string[] {
  return typed.split(",").flatMap((part) => part.trim() || []);
}
