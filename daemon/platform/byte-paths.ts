/**
 * Paths that are not UTF-8, as text. Each of their bytes above 127 becomes half of a surrogate pair, which no valid
 * text holds, so slashes and dots keep their meaning and no byte is lost.
 */
import { isUtf8 } from "node:buffer";

const ESCAPE_BASE = 0xdc00;
const ESCAPES = /([\udc80-\udcff])/u;

export function fromBytes(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return bytes
    .toString("latin1")
    .replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(ESCAPE_BASE + byte.charCodeAt(0)));
}

/** What to give a system call. */
export function toBytes(path: string): string | Buffer {
  if (!ESCAPES.test(path)) return path;
  const parts = path.split(ESCAPES);
  return Buffer.concat(
    parts.map((part, index) => (index % 2 ? Buffer.of(part.charCodeAt(0) - ESCAPE_BASE) : Buffer.from(part))),
  );
}
