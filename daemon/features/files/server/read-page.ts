/** One page of a file: text where that loses nothing, and base64 otherwise. */
import { isUtf8 } from "node:buffer";
import { MeshError } from "../../../base/errors.js";
import { toWholeCharacter } from "../../../base/utf8.js";
import { FILE_PAGE_BYTES, type FilePage, type ReadFile } from "../api.js";
import { Encoding } from "./encoding.js";
import { chunksOf, isUtf16, passLines, readAt, refuseUtf16, type OpenFile } from "./regular-file.js";

/** Enough to tell text from binary data that happens to hold one valid character. */
const SAMPLE_BYTES = 64;

export async function readPage(file: OpenFile, request: ReadFile): Promise<FilePage> {
  const { startLine = 1, lineCount, maxBytes, offsetBytes = 0 } = request;
  const byLines = request.startLine !== undefined || lineCount !== undefined;
  const named = await Encoding.of(file, request.encoding);
  const newline = named?.newline;
  if (byLines && !named) await refuseUtf16(file);
  const mayBeText = !request.base64 && !(await isUtf16(file));
  const align = async (at: number): Promise<number> =>
    named ? named.characterStart(file, at) : mayBeText ? characterStart(file, at) : at;
  const start = byLines ? await lineStart(file, startLine, newline) : await align(offsetBytes);

  // The extra byte tells whether the file goes on, since /proc and /sys give false sizes.
  const limit = maxBytes ?? FILE_PAGE_BYTES;
  const ahead = await readAt(file, start, limit + 1);
  if (ahead.length === 0 && start > file.stats.size)
    throw new MeshError("range_invalid", `${file.path} has ${file.stats.size} bytes, so none is at ${start}.`);
  const take = (length: number): Buffer => {
    const bytes = ahead.subarray(0, length);
    if (!byLines) return bytes;
    const { lines, end } = passLines(bytes, lineCount, newline);
    return lines === lineCount || (lines > 0 && ahead.length > length) ? bytes.subarray(0, end) : bytes;
  };

  let page = take(limit);
  let text: string | undefined;
  if (named) {
    const piece = named.decode(page);
    if (!piece) throw named.mismatch(file, start);
    page = piece.bytes;
    text = piece.text;
  } else {
    if (page.length < ahead.length) page = toWholeCharacter(page);
    if (mayBeText && isText(page)) text = page.toString();
  }
  if (text === undefined) {
    // Base64 grows by a third. Its end is aligned as the next page's start will be, so no byte comes twice.
    page = take(maxBytes ?? (FILE_PAGE_BYTES * 3) / 4);
    page = page.subarray(0, (await align(start + page.length)) - start);
  }

  const end = start + page.length;
  const truncated = page.length < ahead.length;
  const passed = passLines(page, Infinity, newline);
  const isEndKnown = ahead.length <= limit && (ahead.length > 0 || start === 0);
  return {
    path: file.path,
    content: text ?? page.toString("base64"),
    encoding: text === undefined ? "base64" : "utf8",
    decodedFrom: named?.name,
    size: isEndKnown ? start + ahead.length : Math.max(file.stats.size, start + ahead.length),
    truncated,
    offsetBytes: start,
    nextOffsetBytes: truncated ? end : null,
    nextLine: byLines && truncated && passed.end === page.length ? startLine + passed.lines : null,
  };
}

/** NUL is valid UTF-8, but it marks binary data, or UTF-16 with no byte order mark. */
function isText(bytes: Buffer): boolean {
  return isUtf8(bytes) && !bytes.includes(0);
}

/** Steps back from an offset that is inside a character of text. */
async function characterStart(file: OpenFile, offset: number): Promise<number> {
  const from = Math.max(0, offset - 3);
  const around = await readAt(file, from, SAMPLE_BYTES);
  if (around.length <= offset - from) return offset;
  const whole = toWholeCharacter(around.subarray(0, offset - from)).length;
  const sample = toWholeCharacter(around.subarray(whole));
  return from + whole + sample.length > offset && isText(sample) ? from + whole : offset;
}

async function lineStart(file: OpenFile, line: number, newline: Buffer | undefined): Promise<number> {
  if (line === 1) return 0;
  let passed = 0;
  let position = 0;
  let isLineOpen = false;
  for await (const chunk of chunksOf(file)) {
    const { lines, end } = passLines(chunk, line - 1 - passed, newline);
    passed += lines;
    if (passed === line - 1) return position + end;
    position += chunk.length;
    isLineOpen = end < chunk.length;
  }
  const lastLine = passed + Number(isLineOpen);
  throw new MeshError("range_invalid", `${file.path} ends at line ${lastLine}, before line ${line}.`);
}
