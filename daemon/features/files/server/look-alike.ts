/** Finds the name that was probably meant, when one differs from it only in its spaces, case or accents. */
import { opendir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { MeshError } from "../../../base/errors.js";
import { codePointOf } from "../../../base/text.js";
import type { SystemPath } from "../../../platform/confinement.js";
import { onTarget } from "../../../platform/disk.js";
import type { Paths } from "../../../platform/paths.js";
import type { Caller } from "../../../rpc/caller.js";

const MAX_NAMES = 200_000;
/** Each name of a path costs a walk from the top. */
const MAX_PATH_CHARS = 1024;

/** `error` says that `path` does not exist. The result also names a look-alike, if there is one. */
export async function withLookAlike(error: MeshError, path: string, paths: Paths, caller: Caller): Promise<MeshError> {
  if (path.length > MAX_PATH_CHARS) return error;
  const other = await findLookAlike(path, paths, caller).catch(() => undefined);
  if (other === undefined || other === path) return error;
  // These cannot be told apart on a screen, so their code points are given.
  const unseen = [...new Set(other.match(/[^\P{Z} ]|[\p{Cf}\p{M}]/gu))].filter((char) => !path.includes(char));
  const note = unseen.length > 0 ? `, with ${unseen.map(codePointOf).join(" and ")} in its name` : "";
  return new MeshError("file_not_found", `${error.message} There is a look-alike${note}: "${other}"`, {
    suggestion: "If that is the one, copy its name exactly.",
    details: { ...error.details, lookAlike: other },
  });
}

async function findLookAlike(path: string, paths: Paths, caller: Caller): Promise<string | undefined> {
  const follow = (typed: string) => paths.follow(typed, { caller });
  if (dirname(path) === path || (await follow(path)).exists) return path;
  const folder = await findLookAlike(dirname(path), paths, caller);
  if (folder === undefined) return undefined;
  const { path: real } = await follow(folder);
  const name = basename(path);
  if ((await follow(join(real, name))).exists) return join(folder, name);
  const other = await onTarget(real, (safe) => similarName(safe, name), { caller });
  return other !== undefined && (await follow(join(real, other))).exists ? join(folder, other) : undefined;
}

async function similarName(folder: SystemPath, name: string): Promise<string | undefined> {
  const wanted = folded(name);
  let seen = 0;
  for await (const entry of await opendir(folder, { bufferSize: 1024 })) {
    if (folded(entry.name) === wanted) return entry.name;
    if (++seen === MAX_NAMES) break;
  }
  return undefined;
}

function folded(name: string): string {
  return name
    .normalize("NFKD")
    .replace(/[\s\p{M}\p{Cf}]/gu, "")
    .replace(/[\u2018\u2019]/g, "'")
    .replace(/\p{Pd}/gu, "-")
    .toLowerCase();
}
