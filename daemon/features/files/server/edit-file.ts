/** Replaces pieces of a file, all or none. The bytes around the matches are copied as they are. */
import { isAscii } from "node:buffer";
import { lstat } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { MeshError } from "../../../base/errors.js";
import { exactCount, exactSize } from "../../../base/text.js";
import { confined } from "../../../platform/confinement.js";
import type { Edit, Edited, EditFile } from "../api.js";
import { ChangedLines } from "./changed-lines.js";
import { Encoding } from "./encoding.js";
import { countLineEnds, findText, type LineEnds, type Match } from "./find-text.js";
import { chunksOf, readAt, refuseUtf16, type OpenFile } from "./regular-file.js";
import type { Writer } from "./write-file.js";

const BARE_LF = /(?<!\r)\n/g;
/** One replacement streams a file of any size. More than one are made in memory. */
const MAX_LOADED_BYTES = 64 * 1024 * 1024;
const MAX_REPLACEMENTS = 100_000;

interface Splice extends Match {
  replacement: Buffer;
}

interface Plan {
  splices: Splice[];
  warning?: string;
}

export async function editFile(file: OpenFile, request: EditFile, writer: Writer): Promise<Edited> {
  const { path, caller } = file;
  const { oldText = "", newText = "", replaceAll, edits = [{ oldText, newText, replaceAll }] } = request;
  const encoding = await Encoding.of(file, request.encoding);
  if (!encoding) await refuseUtf16(file);
  const isStreamed = edits.length === 1 && !edits[0]?.replaceAll;

  const changed = new ChangedLines();
  let source = isStreamed ? file : await loaded(file, chunksOf(file));
  let content: Buffer | AsyncIterable<Buffer> = Buffer.alloc(0);
  let line: number | undefined;
  let warning: string | undefined;
  for (const [index, edit] of edits.entries()) {
    // Work in memory would otherwise keep the thread from one edit to the next.
    await setImmediate();
    const plan = await planEdit(source, edit, encoding).catch((error: unknown) => {
      throw edits.length > 1 ? inEdit(error, index, edits.length) : error;
    });
    const lines = plan.splices.map((splice) => splice.line);
    changed.add(edit, lines);
    line ??= lines[0];
    warning = plan.warning ?? warning;
    content = spliced(source, plan.splices);
    if (!isStreamed) source = await loaded(file, content);
  }
  const { size } = await writer.write(path, source.content ?? content, {
    caller,
    confirm: () => requireUnchanged(file),
  });
  const changes = await changed.read(file, request.encoding);
  return { path, size, line: line ?? 1, replacements: changed.count, changes, warning };
}

async function planEdit(file: OpenFile, edit: Edit, encoding: Encoding | undefined): Promise<Plan> {
  const { matches, ends } = await findMatches(file, edit, encoding);
  const encode = (text: string): Buffer => encoding?.encode(text) ?? Buffer.from(text);
  const cr = encode("\r");
  const lf = encode("\n");
  // New lines get CRLF in a file that has only CRLF. If the caller's text has a CR, it is written as given.
  const wantsCrlf = ends.crlf > 0 && ends.lf === 0 && !(edit.oldText + edit.newText).includes("\r");
  const now = { ...ends };
  const fitted = new Map<string, { replacement: Buffer; gained: LineEnds }>();
  const splices: Splice[] = [];
  for (const match of matches) {
    // The match may begin or end in the middle of a CRLF.
    const lead =
      match.start >= cr.length && (await readAt(file, match.start - cr.length, cr.length)).equals(cr) ? "\r" : "";
    const trail = (await readAt(file, match.end, lf.length)).equals(lf) ? "\n" : "";
    let fit = fitted.get(lead + trail);
    if (!fit) {
      const text = wantsCrlf ? (lead + edit.newText).replace(BARE_LF, "\r\n").slice(lead.length) : edit.newText;
      const removed = countLineEnds(lead + edit.oldText + trail);
      const added = countLineEnds(lead + text + trail);
      fit = { replacement: encode(text), gained: { crlf: added.crlf - removed.crlf, lf: added.lf - removed.lf } };
      fitted.set(lead + trail, fit);
    }
    now.crlf += fit.gained.crlf;
    now.lf += fit.gained.lf;
    splices.push({ ...match, replacement: fit.replacement });
  }
  if (now.crlf === 0 || now.lf === 0 || (now.crlf <= ends.crlf && now.lf <= ends.lf)) return { splices };
  return { splices, warning: `The file's line ends are now mixed: ${now.crlf} CRLF and ${now.lf} LF.` };
}

async function findMatches(
  file: OpenFile,
  { oldText, newText, replaceAll }: Edit,
  encoding: Encoding | undefined,
): Promise<{ matches: Match[]; ends: LineEnds }> {
  const { path } = file;
  const limit = replaceAll ? MAX_REPLACEMENTS + 1 : 2;
  const { matches, ends, isValid } = await findText(file, oldText, { encoding, limit, mayOverlap: !replaceAll });
  const [first, second] = matches;
  if (first && second && !replaceAll) {
    const message = `The text occurs more than once in ${path}, first at lines ${first.line} and ${second.line}.`;
    const suggestion = "Add the text around it until it occurs only once, or ask for replace_all (replaceAll in REST).";
    throw new MeshError("edit_mismatch", message, { suggestion });
  }
  if (matches.length > MAX_REPLACEMENTS) {
    const message = `The text occurs more than ${exactCount(MAX_REPLACEMENTS)} times in ${path}.`;
    throw new MeshError("too_large", message, { suggestion: "Change it with a command, such as sed." });
  }
  if (!isValid && !isAscii(Buffer.from(oldText + newText))) {
    const message = `${path} is not UTF-8, so only ASCII text can be edited in it without its encoding.`;
    throw new MeshError("not_text", message, { suggestion: "Give its encoding, such as windows-1252." });
  }
  if (first) return { matches, ends };
  const hint =
    ends.crlf > 0 && countLineEnds(oldText).lf > 0 ? " The file has CRLF line ends, and the text has LF." : "";
  throw new MeshError("edit_mismatch", `The text does not occur in ${path}.${hint}`);
}

async function* spliced(file: OpenFile, splices: Splice[]): AsyncGenerator<Buffer> {
  let position = 0;
  for (const { start, end, replacement } of splices) {
    yield* chunksOf(file, position, start);
    yield replacement;
    position = end;
  }
  yield* chunksOf(file, position);
}

async function loaded(file: OpenFile, content: AsyncIterable<Buffer>): Promise<OpenFile> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of content) {
    chunks.push(chunk);
    size += chunk.length;
    if (size <= MAX_LOADED_BYTES) continue;
    const message = `${file.path} is or would be over ${exactSize(MAX_LOADED_BYTES)}, the most for several replacements.`;
    throw new MeshError("too_large", message, { suggestion: "Make one edit at a time, or use a command such as sed." });
  }
  return { ...file, content: Buffer.concat(chunks) };
}

function inEdit(error: unknown, index: number, count: number): unknown {
  if (!(error instanceof MeshError)) return error;
  const message = `Edit ${index + 1} of ${count} failed, so none was made. ${error.message}`;
  return MeshError.fromDetail({ ...error.toJSON(), message, details: { edit: String(index + 1) } });
}

async function requireUnchanged({ path, handle, stats, caller }: OpenFile): Promise<void> {
  // Windows will not rename onto a file that is open.
  await handle.close();
  const now = await confined(caller.folder, "entry", path, (safe) => lstat(safe));
  if (now.ino !== stats.ino || now.size !== stats.size || now.mtimeMs !== stats.mtimeMs)
    throw new MeshError("file_changed", `${path} changed during the edit, which was not made.`);
}
