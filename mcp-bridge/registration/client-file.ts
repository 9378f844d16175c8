/** The mesh entry in the text of one client's settings. */
import { isDeepStrictEqual } from "node:util";
import type { Client } from "./clients.js";
import { entryFor, isOurs, type Bridge } from "./entry.js";
import { isTable, lineAt, SERVER_NAME, type Format, type Table } from "./format.js";
import { json } from "./json-format.js";
import { toml } from "./toml-format.js";

export type EntryState = "absent" | "current" | "outdated" | "foreign";

const BOM = /^\ufeff/;

export function entryState(client: Client, bridge: Bridge, text: string): EntryState {
  const { entry } = read(client, text);
  if (!entry) return "absent";
  if (!isOurs(entry)) return "foreign";
  return isSame(entry, entryFor(client, bridge, entry)) ? "current" : "outdated";
}

export function ownEntry(client: Client, text: string): Table | undefined {
  const { entry } = read(client, text);
  return entry && isOurs(entry) ? entry : undefined;
}

export function withEntry(client: Client, bridge: Bridge, text: string): string {
  const state = entryState(client, bridge, text);
  if (state === "current") return text;
  if (state === "foreign")
    throw new Error(`it has another server named "${SERVER_NAME}", which needs a new name first`);
  const entry = entryFor(client, bridge, read(client, text).entry);
  return edit(client, text, entry, (body) => formatOf(client).put(body, client.section, entry));
}

export function withoutEntry(client: Client, text: string): string {
  const { entry } = read(client, text);
  if (!entry || !isOurs(entry)) return text;
  return edit(client, text, undefined, (body) => formatOf(client).remove(body, client.section));
}

function formatOf({ file }: Client): Format {
  return /\.toml$/i.test(file) ? toml : json;
}

function read(client: Client, text: string): { entry?: Table; rest: unknown } {
  const tableAt = (key: string, value: unknown): Table | undefined => {
    if (value === undefined || value === null || isTable(value)) return value ?? undefined;
    const line = lineAt(text, Math.max(0, text.search(new RegExp(`\\b${key}["']?\\s*[:=\\]]`))));
    throw new Error(`"${key}" at line ${line} must be an object`);
  };
  const { [client.section]: servers, ...settings } = formatOf(client).parse(text.replace(BOM, ""));
  const { [SERVER_NAME]: entry, ...others } = tableAt(client.section, servers) ?? {};
  return { entry: tableAt(SERVER_NAME, entry), rest: [settings, others] };
}

/** Reads the result back, so that a layout which the editor gets wrong is refused and not written. */
function edit(client: Client, text: string, wanted: Table | undefined, change: (body: string) => string): string {
  const { rest } = read(client, text);
  try {
    const edited = (BOM.exec(text)?.[0] ?? "") + change(text.replace(BOM, ""));
    const result = read(client, edited);
    if (isSame(result.entry, wanted) && isSame(result.rest, rest)) return edited;
  } catch {
    // The line in such an error is one of the edited text, which the user never sees.
  }
  throw new Error("its layout cannot be edited without disturbing other settings");
}

/** Cloning evens out prototypes, which the parsers leave off their objects. */
function isSame(one: unknown, other: unknown): boolean {
  return isDeepStrictEqual(structuredClone(one), structuredClone(other));
}
