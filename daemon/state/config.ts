/** Reading config.json, as people save it. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse, type ParseError } from "jsonc-parser";
import { errnoOf, MeshError } from "../base/errors.js";
import { describeOddCharacter, exactSize } from "../base/text.js";

const MAX_CONFIG_BYTES = 1024 * 1024;

export function configPath(home: string): string {
  return join(home, "config.json");
}

/** Empty when the file is missing. */
export function readConfigText(path: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return "";
    throw invalid(`${path} cannot be read (${errnoOf(error)}).`);
  }
  if (bytes.length > MAX_CONFIG_BYTES) throw invalid(`${path} is over the limit of ${exactSize(MAX_CONFIG_BYTES)}.`);
  // Windows PowerShell's > writes UTF-16.
  const encoding = bytes[0] === 0xff || bytes[1] === 0 ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8";
  return new TextDecoder(encoding).decode(bytes);
}

export function readConfig(path: string): object {
  const text = readConfigText(path);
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
    const odd = describeOddCharacter(text.slice(first.offset, first.offset + first.length));
    const cause = odd
      ? `it holds ${odd}`
      : `it cannot be read from ${JSON.stringify(text.slice(first.offset, first.offset + 20))} on; check its quotes, commas and braces`;
    throw invalid(`${path} is not valid JSON at line ${line}: ${cause}.`);
  }
  if (value === undefined) return {};
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  throw invalid(`${path} must hold one object, such as { "relay": "fleet" }.`);
}

export function invalid(message: string): MeshError {
  // The message quotes the setting, which may be of any length.
  const shown = message.length > 1000 ? `${message.slice(0, 500)}…${message.slice(-500)}` : message;
  return new MeshError("invalid_setting", shown);
}
