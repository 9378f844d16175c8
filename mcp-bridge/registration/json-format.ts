/** JSON with comments. jsonc-parser only locates things here, because its own edits reformat their neighbours. */
import { isDeepStrictEqual } from "node:util";
import { parse, parseTree, printParseErrorCode, type Node, type ParseError } from "jsonc-parser";
import { isTable, lineAt, lineEnding, SERVER_NAME, splice, type Format } from "./format.js";

const OPTIONS = { allowTrailingComma: true, allowEmptyContent: true };

export const json: Format = {
  parse(text) {
    const errors: ParseError[] = [];
    const value: unknown = parse(text, errors, OPTIONS);
    const [first] = errors;
    if (first) {
      const cause = /[“”]/.test(text.slice(first.offset, first.offset + first.length))
        ? 'use straight quotes (") in place of curly ones'
        : printParseErrorCode(first.error)
            .replace(/\B[A-Z]/g, " $&")
            .toLowerCase();
      throw new Error(`it is not valid JSON at line ${lineAt(text, first.offset)}: ${cause}`);
    }
    if (value === undefined) return {};
    if (isTable(value)) return value;
    throw new Error(`line ${lineAt(text, treeOf(text)?.offset ?? 0)} must start an object`);
  },

  put(text, section, entry) {
    const eol = lineEnding(text);
    const base = treeOf(text) ? text : `${text}${/[^\r\n]$/.test(text) ? eol : ""}{}${eol}`;
    return merge(base, [section, SERVER_NAME], entry);
  },

  remove(text, section) {
    const property = find(text, [section, SERVER_NAME])?.parent;
    // Again, since the key may be there twice.
    return property?.parent ? json.remove(cut(text, property.parent, property), section) : text;
  },
};

function treeOf(text: string): Node | undefined {
  return parseTree(text, [], OPTIONS);
}

/** Of two equal keys the last counts, as it does for the clients. */
function find(text: string, path: string[]): Node | undefined {
  let node = treeOf(text);
  for (const key of path) {
    const properties = node?.type === "object" ? node.children : undefined;
    node = properties?.findLast(({ children }) => children?.[0]?.value === key)?.children?.[1];
  }
  return node;
}

function merge(text: string, path: string[], value: unknown): string {
  const node = find(text, path);
  if (!node) {
    const parentPath = path.slice(0, -1);
    const key = path.at(-1) ?? "";
    const parent = find(text, parentPath);
    return parent?.type === "object" ? append(text, parent, key, value) : merge(text, parentPath, { [key]: value });
  }
  if (node.type === "object" && isTable(value)) {
    return Object.entries(value).reduce((edited, [key, field]) => merge(edited, [...path, key], field), text);
  }
  const old: unknown = parse(text.slice(node.offset, endOf(node)), [], OPTIONS);
  if (isDeepStrictEqual(old, value)) return text;
  if (Array.isArray(value) && node.type === "array" && node.children?.length === value.length) {
    // Item by item, so that comments between them stay.
    return node.children.reduceRight(
      (edited, item, index) =>
        item.value === value[index] ? edited : splice(edited, item.offset, endOf(item), JSON.stringify(value[index])),
      text,
    );
  }
  return splice(text, node.offset, endOf(node), JSON.stringify(value));
}

function append(text: string, object: Node, key: string, value: unknown): string {
  const last = object.children?.at(-1);
  const close = endOf(object) - 1;
  const at = text.slice(0, close).trimEnd().length;
  const isOneLine = !/[\r\n]/.test(text.slice(object.offset, close));
  const hasTrailingComma = last !== undefined && commaIn(text, endOf(last), close) >= 0;

  let added = `${JSON.stringify(key)}:${JSON.stringify(value)}`;
  if (!isOneLine || !last) {
    const eol = lineEnding(text);
    const step = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
    const outer = indentAt(text, object.offset);
    const inner = last ? indentAt(text, last.offset) : outer + step;
    added = `\n${JSON.stringify(key)}: ${JSON.stringify(value, null, step)}`.replaceAll("\n", eol + inner);
    if (isOneLine) added += eol + outer;
  }
  const edited = splice(text, at, at, hasTrailingComma ? `${added},` : added);
  return last && !hasTrailingComma ? splice(edited, endOf(last), endOf(last), ",") : edited;
}

function cut(text: string, object: Node, property: Node): string {
  const siblings = object.children ?? [];
  const index = siblings.indexOf(property);
  const previous = siblings[index - 1];
  const after = commaIn(text, endOf(property), siblings[index + 1]?.offset ?? endOf(object));
  const before = after < 0 && previous ? commaIn(text, endOf(previous), property.offset) : -1;

  let edited = after < 0 ? text : splice(text, after, after + 1);
  // The line break before it must stay if anything follows, which a // comment above would swallow.
  const endsLine = /^[ \t]*[\r\n]/.test(edited.slice(endOf(property)));
  const start = endsLine ? text.slice(0, property.offset).trimEnd().length : property.offset;
  edited = splice(edited, start, endOf(property));
  if (before >= 0) edited = splice(edited, before, before + 1);
  return edited.slice(0, object.offset) + edited.slice(object.offset).replace(/^\{\s*\}/, "{}");
}

/** The offset of the comma in a gap between values, or -1. */
function commaIn(text: string, start: number, end: number): number {
  const gap = text.slice(start, end).replace(/\/\/[^\r\n]*|\/\*.*?\*\//gs, (comment) => " ".repeat(comment.length));
  return gap.includes(",") ? start + gap.indexOf(",") : -1;
}

function indentAt(text: string, offset: number): string {
  const start = Math.max(text.lastIndexOf("\n", offset), text.lastIndexOf("\r", offset)) + 1;
  return /^[ \t]*/.exec(text.slice(start))?.[0] ?? "";
}

function endOf(node: Node): number {
  return node.offset + node.length;
}
