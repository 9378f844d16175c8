/** Reading and replacing a file that belongs to someone else. */
import { isUtf8 } from "node:buffer";
import * as fs from "node:fs";
import { dirname, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { errnoOf, MeshError } from "../../daemon/base/errors.js";
import { writeSettingsFile } from "../../daemon/platform/settings-file.js";
import { lineAt } from "./format.js";

/** Undefined for a missing file. */
export function readBytes(path: string): Buffer | undefined {
  try {
    return fs.readFileSync(path);
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** With its byte-order mark, if it has one. Undefined for a missing file. */
export function readText(path: string): string | undefined {
  const bytes = readBytes(path);
  if (!bytes) return undefined;
  const text = bytes.toString();
  if (isUtf8(bytes) && !bytes.includes(0)) return text;
  throw new Error(`line ${lineAt(text, text.search(/[\0\ufffd]/))} is not UTF-8, the encoding that clients read`);
}

export function replaceText(path: string, before: string | undefined, after: string | undefined): Promise<boolean> {
  const bytes = (text?: string): Buffer | undefined => (text === undefined ? undefined : Buffer.from(text));
  return replaceBytes(path, bytes(before), bytes(after));
}

/** Writes `after`, or deletes the file for undefined. Returns false, and does nothing, if it no longer holds `before`. */
export async function replaceBytes(
  path: string,
  before: Buffer | undefined,
  after: Buffer | undefined,
): Promise<boolean> {
  const target = followLinks(path);
  // A rename would get past a read-only mode.
  if (fs.existsSync(target)) fs.accessSync(target, fs.constants.W_OK);
  const confirm = (): void => {
    if (!isDeepStrictEqual(readBytes(target), before))
      throw new MeshError("file_changed", `${path} changed meanwhile.`);
  };
  try {
    if (after === undefined) {
      confirm();
      fs.rmSync(target, { force: true });
    } else await writeText(target, after, confirm);
    return true;
  } catch (error) {
    if (error instanceof MeshError && error.is("file_changed")) return false;
    throw error;
  }
}

export async function writeText(path: string, text: string | Buffer, confirm?: () => void): Promise<void> {
  fs.mkdirSync(dirname(path), { recursive: true });
  await writeSettingsFile(path, text, confirm);
}

/** Unlike realpath, this also follows a link whose target is yet to be written. */
function followLinks(path: string): string {
  if (fs.existsSync(path)) return fs.realpathSync(path);
  if (!fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return path;
  return followLinks(resolve(fs.realpathSync(dirname(path)), fs.readlinkSync(path)));
}
