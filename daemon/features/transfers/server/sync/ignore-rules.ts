/** What git ignores. Paths and patterns are strings of bytes, so `?` matches a byte as it does in git. */
import { MeshError } from "../../../../base/errors.js";
import { gitMatcher } from "../../../../base/patterns.js";
import { exactSize } from "../../../../base/text.js";
import { fileError } from "../../../../platform/file-errors.js";
import type { IgnoreFile } from "../../messages.js";
import { raw, shown } from "../../protocol.js";
import { READ_FLAGS } from "../content.js";
import { closeSync, fstatSync, lstatSync, openSync, readFileSync } from "../disk.js";

export const GITIGNORE = ".gitignore";
/** Of all the patterns that apply in one folder. They must fit in a message even if JSON escapes every byte. */
const MAX_PATTERN_BYTES = 128 * 1024;
const MAX_FILE_BYTES = 1024 * 1024;

interface Level {
  file: IgnoreFile;
  /** Where a path from the top of the sync leaves the folder that the patterns belong to. */
  start: number;
  /** Made at first use, since it takes far more memory than the text. */
  compiled?: { patterns: string[]; lastMatch: ReturnType<typeof gitMatcher> };
  /** The level that this one overrides. */
  next: Level | undefined;
}

/** The rules in force in one folder. */
export class IgnoreRules {
  static readonly NONE = new IgnoreRules(undefined, 0);
  /** Nothing can be included again beneath a folder that is ignored. */
  static readonly ALL = IgnoreRules.NONE.with("", [{ patterns: "*", below: "" }]);

  private constructor(
    private readonly first: Level | undefined,
    private readonly bytes: number,
  ) {}

  /** These rules, overridden by the files of the folder at `relative`. A later file overrides an earlier one. */
  with(relative: string, files: IgnoreFile[]): IgnoreRules {
    if (files.length === 0) return this;
    const bytes = this.bytes + sizeOf(files);
    if (bytes > MAX_PATTERN_BYTES) throw tooMany(`The ${GITIGNORE} files for ${shown(relative) || "."}`);
    const start = relative === "" ? 0 : relative.length + 1;
    let { first } = this;
    for (const file of files) first = { file, start, next: first };
    return new IgnoreRules(first, bytes);
  }

  ignores(relative: string, isFolder: boolean): boolean {
    for (let level = this.first; level; level = level.next) {
      const { patterns, lastMatch } = (level.compiled ??= compile(level.file));
      const pattern = patterns[lastMatch(level.file.below + relative.slice(level.start), isFolder)];
      if (pattern !== undefined) return !pattern.startsWith("!");
    }
    return false;
  }
}

export function sizeOf(files: IgnoreFile[]): number {
  return files.reduce((sum, { patterns, below }) => sum + patterns.length + below.length, 0);
}

function compile(file: IgnoreFile): NonNullable<Level["compiled"]> {
  const patterns = file.patterns.split("\n");
  return { patterns, lastMatch: gitMatcher(patterns.map((pattern) => pattern.replace(/^!/, ""))) };
}

/** The file at `path`, if it has any patterns. */
export function readIgnoreFile(path: string, below = ""): IgnoreFile[] {
  const lines = readGitFile(path, MAX_FILE_BYTES)
    ?.toString("latin1")
    .replace(/^\xef\xbb\xbf/, "")
    .split(/\r?\n|\r$/);
  const patterns = lines?.map(trimmed).filter((line) => line !== "" && !line.startsWith("#"));
  return patterns?.length ? [{ patterns: patterns.join("\n"), below }] : [];
}

/** Undefined unless it is a regular file. As in git, a link is not followed. */
export function readGitFile(path: string, maxBytes: number): Buffer | undefined {
  let fd: number | undefined;
  try {
    if (!lstatSync(raw(path), { throwIfNoEntry: false })?.isFile()) return undefined;
    fd = openSync(raw(path), READ_FLAGS);
    if (fstatSync(fd).size > maxBytes) throw tooMany(shown(path), maxBytes);
    return readFileSync(fd);
  } catch (error) {
    throw fileError(error, shown(path));
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Spaces at the end of a line count only after a backslash. */
function trimmed(line: string): string {
  let end = 0;
  for (let at = 0; at < line.length; at++) {
    if (line[at] !== " ") end = (line[at] === "\\" ? ++at : at) + 1;
  }
  return line.slice(0, end);
}

function tooMany(what: string, limit = MAX_PATTERN_BYTES): MeshError {
  return new MeshError("too_large", `${what}: over the limit of ${exactSize(limit)}.`, {
    suggestion: "Sync with --no-ignore, and leave things out with --exclude.",
  });
}
