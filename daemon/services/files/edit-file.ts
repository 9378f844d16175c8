/** Replaces one piece of a file. It works on bytes, so nothing outside the match can change. */
import { isAscii, isUtf8 } from "node:buffer";
import { stat } from "node:fs/promises";
import { MeshError } from "../../api/errors.js";
import type { Edited, EditFile } from "../../api/routes/files.js";
import { toWholeCharacter } from "../../api/utf8.js";
import { chunksOf, isUtf16, passLines, withRegularFile, type OpenFile } from "./regular-file.js";
import { Turns } from "./turns.js";
import type { Writer } from "./write-file.js";

interface Survey {
  /** The first two at most. */
  matches: { offset: number; line: number }[];
  isUtf8: boolean;
  hasCrlf: boolean;
}

/** Agents send several edits of one file at once, and each must see the one before. */
export class Editor {
  readonly #turns = new Turns();

  constructor(private readonly writer: Writer) {}

  edit(path: string, change: EditFile, signal: AbortSignal): Promise<Edited> {
    return this.#turns.take(path, () =>
      withRegularFile(path, (file) => replaceOnce(file, change, this.writer, signal)),
    );
  }
}

async function replaceOnce(
  file: OpenFile,
  { oldText, newText }: EditFile,
  writer: Writer,
  signal: AbortSignal,
): Promise<Edited> {
  const { path } = file;
  if (await isUtf16(file)) throw new MeshError("not_text", `${path} is UTF-16, and edits are made in UTF-8.`);
  const [before, after] = [Buffer.from(oldText), Buffer.from(newText)];
  const found = await survey(file, before, signal);
  const [match, second] = found.matches;
  if (match && second) {
    const message = `The text occurs more than once in ${path}, first at lines ${match.line} and ${second.line}.`;
    throw new MeshError("edit_mismatch", message, { suggestion: "Add the text around it until it occurs only once." });
  }
  if (!found.isUtf8 && !(isAscii(before) && isAscii(after)))
    throw new MeshError("not_text", `${path} is not UTF-8, so only ASCII text can be edited in it.`);
  if (!match) {
    const hint = found.hasCrlf && /(?<!\r)\n/.test(oldText) ? " The file has CRLF line ends, and the text has LF." : "";
    throw new MeshError("edit_mismatch", `The text does not occur in ${path}.${hint}`);
  }

  async function* spliced(offset: number): AsyncGenerator<Buffer> {
    yield* chunksOf(file, signal, 0, offset);
    yield after;
    yield* chunksOf(file, signal, offset + before.length);
  }
  const { size } = await writer.write(path, spliced(match.offset), {
    signal,
    confirm: () => requireUnchanged(file),
  });
  return { path, size, line: match.line };
}

async function survey(file: OpenFile, text: Buffer, signal: AbortSignal): Promise<Survey> {
  const found: Survey = { matches: [], isUtf8: true, hasCrlf: false };
  // A match or a character may lie across two chunks, so the end of one is carried into the next.
  let carried: Buffer = Buffer.alloc(0);
  let unchecked: Buffer = Buffer.alloc(0);
  let [offset, line] = [0, 1];
  for await (const chunk of chunksOf(file, signal)) {
    const window = Buffer.concat([carried, chunk]);
    for (let at = window.indexOf(text); at >= 0; at = window.indexOf(text, at + 1)) {
      found.matches.push({ offset: offset + at, line: line + passLines(window.subarray(0, at)).lines });
      if (found.matches.length === 2) return found;
    }
    const done = Math.max(0, window.length - text.length + 1);
    offset += done;
    line += passLines(window.subarray(0, done)).lines;
    carried = window.subarray(done);

    found.hasCrlf ||= window.includes("\r\n");
    unchecked = Buffer.concat([unchecked, chunk]);
    const whole = toWholeCharacter(unchecked);
    found.isUtf8 &&= isUtf8(whole);
    unchecked = unchecked.subarray(whole.length);
  }
  found.isUtf8 &&= unchecked.length === 0;
  return found;
}

async function requireUnchanged({ path, handle, stats }: OpenFile): Promise<void> {
  // Windows will not rename onto a file that is open.
  await handle.close();
  const now = await stat(path);
  if (now.ino !== stats.ino || now.size !== stats.size || now.mtimeMs !== stats.mtimeMs)
    throw new MeshError("file_changed", `${path} changed during the edit, which was not made.`);
}
