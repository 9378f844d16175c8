import type { DaemonClient } from "../daemon/api/client.js";
import { MeshError } from "../daemon/api/errors.js";
import { MAX_SOURCES } from "../daemon/api/limits.js";
import { matcher } from "../daemon/api/patterns.js";

const WILDCARD = /[*?]|\[.+\]/s;
/** A source that says it is Windows could have such a name read as a path. */
const NOT_ONE_NAME = /^\.\.?$|[/\\]/;

/**
 * The paths on `machine` that a shell would make of `typed`, or `typed` itself when there are none. Names are matched
 * here, so the source cannot slip in a file that the pattern does not fit.
 */
export async function expandWildcards(client: DaemonClient, machine: string, typed: string): Promise<string[]> {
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
      const names = await namesFitting(client, machine, folder || "~", pattern, part !== pattern);
      // A relative path starts at the home folder, and a file there may itself be called ~.
      found.push(...names.map((name) => (index === 0 ? "./" : folder) + name + part.slice(pattern.length)));
      if (found.length > MAX_SOURCES) throw tooMany(typed);
    }
    paths = found;
  }
  return paths.length > 0 ? paths : [typed];
}

/** A name that is the pattern itself, such as `[id].tsx`, is taken to be what was meant. */
async function namesFitting(
  client: DaemonClient,
  machine: string,
  folder: string,
  pattern: string,
  onlyFolders: boolean,
): Promise<string[]> {
  const fits = matcher([`/${pattern}`]);
  const names: string[] = [];
  for (let after: string | null | undefined; after !== null && names.length <= MAX_SOURCES;) {
    const page = await client.call("GET /v1/files", { machine, query: { path: folder, after } }).catch(asNoMatch);
    for (const { name, type } of page?.entries ?? []) {
      if (name === pattern) return [name];
      const isHidden = name.startsWith(".") && !pattern.startsWith(".");
      const isWrongKind = onlyFolders && type !== "directory" && type !== "symlink";
      if (isHidden || isWrongKind || !fits(name, false)) continue;
      if (NOT_ONE_NAME.test(name)) throw unsafeName(folder, name);
      names.push(name);
    }
    after = page?.nextAfter ?? null;
  }
  return names;
}

function asNoMatch(error: unknown): undefined {
  if (MeshError.from(error).is("file_not_found", "invalid_argument")) return undefined;
  throw error;
}

function unsafeName(folder: string, name: string): MeshError {
  return new MeshError(
    "invalid_argument",
    `The pattern matches "${name}" in ${folder}, which could be taken for a path.`,
    {
      suggestion: "Name that file exactly, or copy its folder with -r.",
    },
  );
}

function tooMany(typed: string): MeshError {
  return new MeshError("too_large", `${typed} matches more than ${MAX_SOURCES} names.`, {
    suggestion: "Copy the folder with -r, and leave things out with --exclude.",
  });
}

/**
 * Rewords the source's complaint about a pattern that was passed on as it is. It is passed on, and not refused here,
 * because it may yet be a plain name, as in `C:\site\[id].tsx`, and because the other sources should still go.
 */
export function blamePattern(message: string, sourcePaths: string[]): string {
  const [, where, path] = /^(On .+?: )(.+) does not exist\.$/s.exec(message) ?? [];
  // The source names it in full, so only its parts are as typed.
  const lastPatternOf = (text = ""): string | undefined => text.split(/[/\\]/).findLast((part) => WILDCARD.test(part));
  const pattern = lastPatternOf(path);
  return pattern && sourcePaths.some((typed) => lastPatternOf(typed) === pattern)
    ? `${where}Nothing matches ${path}.`
    : message;
}
