/** Replaces one piece of a file. The bytes around the match are copied as they are. */
import { isAscii } from "node:buffer";
import { stat } from "node:fs/promises";
import { MeshError } from "../../../base/errors.js";
import type { Edited, EditFile } from "../api.js";
import { Encoding } from "./encoding.js";
import { chunksOf, readAt, refuseUtf16, type OpenFile } from "./regular-file.js";
import { countLineEnds, search, type LineEnds, type Match } from "./search.js";
import type { Writer } from "./write-file.js";

const BARE_LF = /(?<!\r)\n/g;

export async function editFile(file: OpenFile, change: EditFile, writer: Writer): Promise<Edited> {
  const { path, caller } = file;
  const encoding = await Encoding.of(file, change.encoding);
  if (!encoding) await refuseUtf16(file);
  const encode = (text: string): Buffer => encoding?.encode(text) ?? Buffer.from(text);
  const { match, ends } = await findOnce(file, change, encoding);

  // The match may begin or end in the middle of a CRLF.
  const cr = encode("\r");
  const lf = encode("\n");
  const lead = (await readAt(file, Math.max(0, match.start - cr.length), cr.length)).equals(cr) && match.start > 0;
  const trail = (await readAt(file, match.end, lf.length)).equals(lf);
  const { text, warning } = fitLineEnds(change, ends, lead ? "\r" : "", trail ? "\n" : "");
  const replacement = encode(text);

  async function* spliced(): AsyncGenerator<Buffer> {
    yield* chunksOf(file, 0, match.start);
    yield replacement;
    yield* chunksOf(file, match.end);
  }
  const { size } = await writer.write(path, spliced(), { caller, confirm: () => requireUnchanged(file) });
  return { path, size, line: match.line, warning };
}

async function findOnce(
  file: OpenFile,
  { oldText, newText }: EditFile,
  encoding: Encoding | undefined,
): Promise<{ match: Match; ends: LineEnds }> {
  const { path } = file;
  const { match, secondLine, ends, isValid } = await search(file, oldText, encoding);
  if (match && secondLine) {
    const message = `The text occurs more than once in ${path}, first at lines ${match.line} and ${secondLine}.`;
    throw new MeshError("edit_mismatch", message, { suggestion: "Add the text around it until it occurs only once." });
  }
  if (!isValid && !isAscii(Buffer.from(oldText + newText))) {
    const message = `${path} is not UTF-8, so only ASCII text can be edited in it without its encoding.`;
    throw new MeshError("not_text", message, { suggestion: "Give its encoding, such as windows-1252." });
  }
  if (match) return { match, ends };
  const hint =
    ends.crlf > 0 && countLineEnds(oldText).lf > 0 ? " The file has CRLF line ends, and the text has LF." : "";
  throw new MeshError("edit_mismatch", `The text does not occur in ${path}.${hint}`);
}

/** New lines get CRLF in a file that has only CRLF. If the caller's text has a CR, it is written as given. */
function fitLineEnds(
  { oldText, newText }: EditFile,
  ends: LineEnds,
  lead: string,
  trail: string,
): { text: string; warning?: string } {
  const wantsCrlf = ends.crlf > 0 && ends.lf === 0 && !(oldText + newText).includes("\r");
  const text = wantsCrlf ? (lead + newText).replace(BARE_LF, "\r\n").slice(lead.length) : newText;
  const removed = countLineEnds(lead + oldText + trail);
  const added = countLineEnds(lead + text + trail);
  const crlf = ends.crlf - removed.crlf + added.crlf;
  const lf = ends.lf - removed.lf + added.lf;
  if (crlf === 0 || lf === 0 || (crlf <= ends.crlf && lf <= ends.lf)) return { text };
  return { text, warning: `The file's line ends are now mixed: ${crlf} CRLF and ${lf} LF.` };
}

async function requireUnchanged({ path, handle, stats }: OpenFile): Promise<void> {
  // Windows will not rename onto a file that is open.
  await handle.close();
  const now = await stat(path);
  if (now.ino !== stats.ino || now.size !== stats.size || now.mtimeMs !== stats.mtimeMs)
    throw new MeshError("file_changed", `${path} changed during the edit, which was not made.`);
}
