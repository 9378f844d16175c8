/** TOML. toml-patch only locates things here, because its own edits drop comments and even out spaces and line ends. */
import { isDeepStrictEqual } from "node:util";
import { parse, TomlDocument } from "@decimalturn/toml-patch";
import { messageOf } from "../../daemon/base/errors.js";
import { isTable, lineEnding, SERVER_NAME, splice, type Format, type Table } from "./format.js";

/** The package does not export the types of its syntax tree. */
interface Syntax {
  type: string;
  loc: Record<"start" | "end", { line: number; column: number }>;
  key?: { value?: string[]; item?: { value: string[] } };
  value?: unknown;
  item?: Syntax;
  items?: Syntax[];
}

type Span = [start: number, end: number];

/** The document, a [table] or a `key = value`. */
interface Place {
  path: string[];
  /** A table ends at its last value: the comments below that are about whatever comes next. */
  span: Span;
  value?: { type: string; span: Span; items: Span[] };
  children: Place[];
}

export const toml: Format = {
  parse(text) {
    try {
      return parse(text) as Table;
    } catch (error) {
      const { line = 1 } = error as { line?: number };
      throw new Error(`it is not valid TOML at line ${line}: ${messageOf(error).split("\n").at(-1)}`);
    }
  },

  put(text, section, entry) {
    const path = [section, SERVER_NAME];
    // `section = { … }` cannot be extended by a later table.
    const isInline = placesOf(text).some((place) => place.value && isDeepStrictEqual(place.path, [section]));
    if (isInline || valueAt(text, path)) return merge(text, path, entry);
    const eol = lineEnding(text);
    const table = [`[${path.join(".")}]`, ...pairs(entry)].join(eol);
    if (text === "") return table + eol;
    return text.endsWith("\n") ? text + eol + table + eol : text + eol + eol + table;
  },

  remove(text, section) {
    const isEntry = ({ path }: Place): boolean => startsWith(path, [section, SERVER_NAME]);
    const parent = placesOf(text).find(({ children }) => children.some(isEntry));
    const place = parent?.children.find(isEntry);
    if (!parent || !place) return text;
    return toml.remove(parent.value ? cutItem(text, parent, place) : cutLines(text, place), section);
  },
};

function placesOf(text: string): Place[] {
  const lineStarts = [0, ...[...text.matchAll(/\n/g)].map(({ index }) => index + 1)];
  const spanOf = ({ loc }: Syntax): Span =>
    [loc.start, loc.end].map(({ line, column }) => (lineStarts[line - 1] ?? 0) + column) as Span;
  const itemsOf = (items: Syntax[] = []): Syntax[] =>
    items.filter(({ type }) => type !== "Comment").map((node) => node.item ?? node);
  const placeOf = (node: Syntax, parent: string[]): Place => {
    const path = [...parent, ...(node.key?.item?.value ?? node.key?.value ?? [])];
    if (node.type !== "KeyValue") {
      const children = itemsOf(node.items).map((item) => placeOf(item, path));
      const [start] = spanOf(node);
      return { path, span: [start, children.at(-1)?.span[1] ?? start], children };
    }
    const value = node.value as Syntax;
    const items = itemsOf(value.items);
    const children = value.type === "InlineTable" ? items.map((item) => placeOf(item, path)) : [];
    return {
      path,
      span: spanOf(node),
      value: { type: value.type, span: spanOf(value), items: items.map(spanOf) },
      children,
    };
  };
  const children = itemsOf(new TomlDocument(text).cst).map((node) => placeOf(node, []));
  const flatten = (place: Place): Place[] => [place, ...place.children.flatMap(flatten)];
  return flatten({ path: [], span: [0, children.findLast(({ value }) => value)?.span[1] ?? 0], children });
}

function merge(text: string, path: string[], value: unknown): string {
  const old = valueAt(text, path);
  if (isDeepStrictEqual(old, value)) return text;
  if (isTable(old) && isTable(value)) {
    return Object.entries(value).reduce((edited, [key, field]) => merge(edited, [...path, key], field), text);
  }
  const [nearest] = placesOf(text)
    .filter((place) => startsWith(path, place.path))
    .sort((one, other) => other.path.length - one.path.length);
  if (!nearest) return text;
  if (old === undefined || !nearest.value) {
    return add(text, nearest, `${path.slice(nearest.path.length).join(".")} = ${literal(value)}`);
  }
  if (!Array.isArray(old) || !Array.isArray(value) || old.length !== value.length) {
    return splice(text, ...nearest.value.span, literal(value));
  }
  // Item by item, so that comments between them stay.
  return nearest.value.items.reduceRight(
    (edited, span, index) => (old[index] === value[index] ? edited : splice(edited, ...span, literal(value[index]))),
    text,
  );
}

function add(text: string, { span, value, children }: Place, pair: string): string {
  const last = children.at(-1)?.span[1];
  if (value && last !== undefined) return splice(text, last, last, `, ${pair}`);
  if (value) return splice(text, value.span[0] + 1, value.span[0] + 1, pair);
  const end = span[1] + text.slice(span[1]).search(/\r?\n|$/);
  return splice(text, end, end, lineEnding(text) + pair);
}

function cutItem(text: string, { children }: Place, place: Place): string {
  const [start, end] = place.span;
  const previous = children[children.indexOf(place) - 1];
  if (previous) return splice(text, previous.span[1], end);
  return text.slice(0, start) + text.slice(end).replace(/^\s*,[ \t]*/, "");
}

/** A table takes the blank line above it along. */
function cutLines(text: string, { span: [start, end], value }: Place): string {
  const above = text.slice(0, text.lastIndexOf("\n", start) + 1);
  const kept = value ? above : above.replace(/(?<=\n)\r?\n$/, "");
  const lineEnd = text.indexOf("\n", end);
  return lineEnd < 0 ? kept.replace(/\r?\n$/, "") : kept + text.slice(lineEnd + 1);
}

function valueAt(text: string, path: string[]): unknown {
  return path.reduce<unknown>((value, key) => (isTable(value) ? value[key] : undefined), toml.parse(text));
}

function startsWith(path: string[], prefix: string[]): boolean {
  return prefix.every((key, index) => path[index] === key);
}

function pairs(table: Table): string[] {
  return Object.entries(table).map(([key, value]) => `${key} = ${literal(value)}`);
}

/** JSON's strings and arrays are valid TOML. */
function literal(value: unknown): string {
  return isTable(value) ? `{ ${pairs(value).join(", ")} }` : JSON.stringify(value);
}
