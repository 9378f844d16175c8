import { MeshError, type ErrorDetail } from "../daemon/base/errors.js";
import { MAX_SOURCES } from "../daemon/base/limits.js";
import { matcher } from "../daemon/base/patterns.js";
import type { DaemonClient } from "../daemon/client/client.js";
import { withoutNamespace } from "../daemon/control.js";
import type { FileEntry, Listing } from "../daemon/features/files/api.js";

interface Source {
  client: DaemonClient;
  machine: string;
  ignoresCase: boolean;
}

const WILDCARD = /[*?]|\[.+\]/s;
/** These would name the folder itself or something outside it, the backslash if the source says that it is Windows. */
const NOT_ONE_NAME = /^\.{0,2}$|[/\\\0]/;
/** What every match starts with. Only ASCII, in which the name just before it is easily made. */
const FIXED_START = /^(?:(?![*?[\\])[ -~])*/;
/** Over two million names. */
const MAX_PAGES = 20_000;

/**
 * The paths on `machine` that a shell would make of `typed`, or `typed` itself when there are none. Names are matched
 * here, so the source cannot slip in a file that the pattern does not fit.
 */
export async function expandWildcards(client: DaemonClient, machine: string, typed: string): Promise<string[]> {
  // A Unix shell has already expanded local paths. Those of Windows leave that to the program.
  if (!WILDCARD.test(typed) || (machine === "local" && process.platform !== "win32")) return [typed];
  const isWindows = (await client.call("GET /v1/machines/:machine", { machine })).platform === "win32";
  const pattern = isWindows ? withoutNamespace(typed).replaceAll("\\", "/") : typed;
  const paths = await expand({ client, machine, ignoresCase: isWindows }, pattern);
  if (paths.length > 0) return paths;
  // Sent as typed, it would be refused as a name that Windows forbids.
  if (isWindows && /[*?]/.test(pattern))
    throw new MeshError("file_not_found", `On ${machine}: Nothing matches ${typed}.`, {
      suggestion: "Check the pattern. Nothing was copied.",
    });
  return [typed];
}

async function expand(source: Source, typed: string): Promise<string[]> {
  let paths = [""];
  let isExpanding = false;
  const parts = typed.split(/(?<=\/)/);
  for (const [index, part] of parts.entries()) {
    const pattern = part.replace(/\/$/, "");
    // After a wildcard, a plain name counts only where it exists.
    isExpanding ||= WILDCARD.test(pattern);
    if (!isExpanding || /^\.{0,2}$/.test(pattern)) {
      paths = paths.map((path) => path + part);
      continue;
    }
    const found: string[] = [];
    for (const folder of paths) {
      const names = await namesFitting(source, folder || "~", pattern, part !== pattern);
      // A relative path starts at the home folder, and a file there may itself be called ~.
      found.push(...names.map((name) => (index === 0 ? "./" : folder) + name + part.slice(pattern.length)));
      if (found.length > MAX_SOURCES) throw tooMany(typed);
    }
    paths = found;
  }
  return paths;
}

/** A name that is the pattern itself, such as `[id].tsx`, is taken to be what was meant. */
async function namesFitting(source: Source, folder: string, pattern: string, onlyFolders: boolean): Promise<string[]> {
  const fold = (text: string): string => (source.ignoresCase ? text.toLowerCase() : text);
  const fits = matcher([`/${fold(pattern)}`]);
  const names: string[] = [];
  for await (const { name, type } of candidates(source, folder, pattern)) {
    if (fold(name) === fold(pattern)) return [name];
    const isHidden = name.startsWith(".") && !pattern.startsWith(".");
    const isWrongKind = onlyFolders && type !== "directory" && type !== "symlink";
    if (isHidden || isWrongKind || !fits(fold(name), false)) continue;
    if (NOT_ONE_NAME.test(name)) throw unsafeName(folder, name);
    if (names.push(name) > MAX_SOURCES) break;
  }
  return names;
}

/** The entries of `folder`, less most of those that `pattern` cannot fit. */
async function* candidates(
  { client, machine, ignoresCase }: Source,
  folder: string,
  pattern: string,
): AsyncGenerator<FileEntry> {
  // The source orders and matches names by their case.
  const [start = ""] = ignoresCase ? [] : (FIXED_START.exec(pattern) ?? []);
  const list = (after: string | undefined, match?: string): Promise<Listing> =>
    client.call("GET /v1/files", { path: folder, after, match }, { machine });
  let canMatch = !ignoresCase;
  const listMatches = (after: string): Promise<Listing> =>
    list(after, pattern).catch((error: unknown) => {
      if (!MeshError.from(error).is("version_mismatch")) throw error;
      canMatch = false;
      return list(after);
    });

  let after = start && `${start.slice(0, -1)}${String.fromCharCode(start.charCodeAt(start.length - 1) - 1)}\uffff`;
  let page = await list(after || undefined).catch(asNoMatch);
  for (let pages = 1; page; pages++) {
    yield* page.entries;
    const next = page.nextAfter ?? null;
    if (next === null || (next > start && !next.startsWith(start))) return;
    if (next <= after || pages === MAX_PAGES)
      throw new MeshError("bad_reply", `The listing of ${folder} on ${machine} does not come to an end.`);
    after = next;
    page = await (canMatch ? listMatches(after) : list(after));
  }
}

function asNoMatch(error: unknown): undefined {
  if (MeshError.from(error).is("file_not_found", "invalid_argument")) return undefined;
  throw error;
}

function unsafeName(folder: string, name: string): MeshError {
  const message = `The pattern matches "${name}" in ${folder}, which could be taken for a path.`;
  const suggestion = "Name that file exactly, or copy its folder with -r.";
  return new MeshError("invalid_argument", message, { suggestion });
}

function tooMany(typed: string): MeshError {
  return new MeshError("too_large", `${typed} matches more than ${MAX_SOURCES} names.`, {
    suggestion: "Copy the folder with -r, and leave things out with --exclude.",
  });
}

/**
 * Says "Nothing matches" when the missing path is a pattern. A pattern with no match is sent as typed, because it may
 * be a plain name, as in `site/[id].tsx`, and because the other sources should still be copied.
 */
export function describeFailure({ code, message, details = {} }: ErrorDetail, sourcePaths: string[]): string {
  // The source reports the absolute path, so only its parts are as typed.
  const lastPatternOf = (text = ""): string | undefined => text.split(/[/\\]/).findLast((part) => WILDCARD.test(part));
  const pattern = code === "file_not_found" && lastPatternOf(details.path);
  if (!pattern || !sourcePaths.some((typed) => lastPatternOf(typed) === pattern)) return message;
  return `On ${details.machine}: Nothing matches ${details.path}.`;
}
