/** Reading and replacing a file that belongs to someone else. */
import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, resolve } from "node:path";
import { errnoOf } from "../../daemon/api/errors.js";
import { lineAt } from "./format.js";

/** With its byte-order mark, if it has one. Undefined for a missing file. */
export function readText(path: string): string | undefined {
  let bytes: Buffer;
  try {
    bytes = fs.readFileSync(path);
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
  const text = bytes.toString();
  if (isUtf8(bytes) && !bytes.includes(0)) return text;
  throw new Error(`line ${lineAt(text, text.search(/[\0\ufffd]/))} is not UTF-8, the encoding that clients read`);
}

/** Writes `after`, or deletes the file for undefined. Returns false, and does nothing, if it no longer holds `before`. */
export function replaceText(path: string, before: string | undefined, after: string | undefined): boolean {
  const target = followLinks(path);
  const old = fs.statSync(target, { throwIfNoEntry: false });
  // A rename would get past a read-only mode.
  if (old) fs.accessSync(target, fs.constants.W_OK);
  const isUnchanged = (): boolean => readText(target) === before;
  if (after !== undefined) return writeAtomically(target, after, old, isUnchanged);
  if (!isUnchanged()) return false;
  fs.rmSync(target, { force: true });
  return true;
}

/** New files are private, since clients keep tokens in them. `mayReplace` is asked at the last moment. */
export function writeAtomically(
  path: string,
  text: string,
  like?: fs.Stats,
  mayReplace = (): boolean => true,
): boolean {
  fs.mkdirSync(dirname(path), { recursive: true });
  const temporary = `${path}.${randomUUID()}.tmp`;
  try {
    const descriptor = fs.openSync(temporary, "wx", 0o600);
    try {
      fs.writeFileSync(descriptor, text);
      if (like && process.getuid?.() === 0) fs.fchownSync(descriptor, like.uid, like.gid);
      if (like) fs.fchmodSync(descriptor, like.mode & 0o7777);
      fs.fsyncSync(descriptor);
    } finally {
      fs.closeSync(descriptor);
    }
    if (!mayReplace()) return false;
    fs.renameSync(temporary, path);
    return true;
  } finally {
    fs.rmSync(temporary, { force: true });
  }
}

/** Unlike realpath, this also follows a link whose target is yet to be written. */
function followLinks(path: string): string {
  if (fs.existsSync(path)) return fs.realpathSync(path);
  if (!fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return path;
  return followLinks(resolve(fs.realpathSync(dirname(path)), fs.readlinkSync(path)));
}
