/** What registration needs of a settings syntax. Edits leave all other text as it is. */
export type Table = Record<string, unknown>;

export const SERVER_NAME = "mesh";

export interface Format {
  /** Throws an error that names the line. */
  parse(text: string): Table;
  put(text: string, section: string, entry: Table): string;
  remove(text: string, section: string): string;
}

export function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

export function lineEnding(text: string): string {
  return /\r\n?|\n/.exec(text)?.[0] ?? "\n";
}

export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split(/\r\n?|\n/).length;
}

export function splice(text: string, start: number, end: number, insert = ""): string {
  return text.slice(0, start) + insert + text.slice(end);
}
