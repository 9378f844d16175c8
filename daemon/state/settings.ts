/** Settings come from the environment, then config.json, then these defaults. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse, type ParseError } from "jsonc-parser";
import { z } from "zod";
import { errnoOf, MeshError } from "../api/errors.js";

const MAX_CONFIG_BYTES = 1024 * 1024;

const word = (value: unknown): unknown => (typeof value === "string" ? value.trim() : value);

const Port = z.preprocess(
  (value) => (typeof value === "string" && /^\s*\d+\s*$/.test(value) ? Number(value) : value),
  z.int().min(0).max(65535),
);
const Switch = z.preprocess(word, z.union([z.boolean(), z.stringbool()]));
const Relay = z.preprocess(
  (value) => (value === false ? "off" : word(value)),
  z.union([
    z
      .string()
      .toLowerCase()
      .pipe(z.enum(["auto", "fleet", "off"])),
    z
      .url({ protocol: /^https?$/ })
      .max(200)
      .transform((url) => new URL(url).href),
  ]),
);

const PORT = "a port from 0 to 65535";
const SETTINGS = {
  apiPort: { variable: "MESH_API_PORT", schema: Port, expects: PORT },
  port: { variable: "MESH_PORT", schema: Port, expects: PORT },
  relay: { variable: "MESH_RELAY", schema: Relay, expects: "auto, fleet, off or a relay's http(s):// URL" },
  mdns: { variable: "MESH_MDNS", schema: Switch, expects: "on or off" },
  lane: { variable: "MESH_LANE", schema: Switch, expects: "on or off" },
} as const;

type Name = keyof typeof SETTINGS;
type Given = { [N in Name]?: z.output<(typeof SETTINGS)[N]["schema"]> };
export type Settings = Given & Required<Pick<Given, "relay" | "mdns" | "lane">>;

export function loadSettings(home: string, env: NodeJS.ProcessEnv): Settings {
  const path = join(home, "config.json");
  const names = Object.keys(SETTINGS) as Name[];
  const given: Record<string, unknown> = {};
  const set = (name: Name, value: unknown, where: string): void => {
    const result = SETTINGS[name].schema.safeParse(value);
    if (!result.success) throw invalid(`${where} is ${quote(value)}, but must be ${SETTINGS[name].expects}.`);
    given[name] = result.data;
  };
  for (const [key, value] of Object.entries(readConfig(path))) {
    const name = names.find((known) => [known, SETTINGS[known].variable].map(looseKey).includes(looseKey(key)));
    if (!name) throw invalid(`${path} has the unknown setting ${JSON.stringify(key)}. Known: ${names.join(", ")}.`);
    set(name, value, `${JSON.stringify(key)} in ${path}`);
  }
  for (const name of names) {
    const value = env[SETTINGS[name].variable];
    if (value?.trim()) set(name, value, SETTINGS[name].variable);
  }
  return { relay: "auto", mdns: true, lane: true, ...(given as Given) };
}

/** What is nested is not quoted, as it may be too deep to write out. */
function quote(value: unknown): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  return Array.isArray(value) ? "a list" : "an object";
}

function looseKey(key: string): string {
  return key.toLowerCase().replace(/[\s_-]/g, "");
}

function readConfig(path: string): object {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return {};
    throw invalid(`${path} cannot be read (${errnoOf(error)}).`);
  }
  if (bytes.length > MAX_CONFIG_BYTES) throw invalid(`${path} is over the limit of ${MAX_CONFIG_BYTES} bytes.`);
  // Windows PowerShell's > writes UTF-16.
  const encoding = bytes[0] === 0xff || bytes[1] === 0 ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8";
  const text = new TextDecoder(encoding).decode(bytes);
  const errors: ParseError[] = [];
  let value: unknown;
  try {
    value = parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  } catch {
    throw invalid(`${path} is nested too deeply to be settings.`);
  }
  const [first] = errors;
  if (first) {
    const line = text.slice(0, first.offset).split(/\r\n?|\n/).length;
    const cause = /[“”]/.test(text)
      ? 'use straight quotes (") in place of curly ones'
      : `it cannot be read from ${JSON.stringify(text.slice(first.offset, first.offset + 20))} on; check its quotes, commas and braces`;
    throw invalid(`${path} is not valid JSON at line ${line}: ${cause}.`);
  }
  if (value === undefined) return {};
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  throw invalid(`${path} must hold one object, such as { "relay": "fleet" }.`);
}

function invalid(message: string): MeshError {
  // It quotes what it was given, which may be of any length.
  const shown = message.length > 1000 ? `${message.slice(0, 500)}…${message.slice(-500)}` : message;
  return new MeshError("invalid_setting", shown);
}
