import { dirname, sep } from "node:path";
import { MeshError, type ErrorDetail } from "../../../../base/errors.js";
import { matcher } from "../../../../base/patterns.js";
import { fileError } from "../../../../platform/file-errors.js";
import { portableMode } from "../../../../platform/modes.js";
import { protectedPath } from "../../../../platform/paths.js";
import type { Entry, Message } from "../../messages.js";
import { meansContents, meansFolder } from "../../names.js";
import { identitiesOf, MAX_DEPTH, PARTIAL_PREFIX, raw, shown, toBytes } from "../../protocol.js";
import { CHUNK_BYTES } from "../content.js";
import { accessSync, constants, lstatSync, opendirSync, readlinkSync, statSync, type Stats } from "../disk.js";
import type { StateGuard } from "../state-guard.js";
import { childOf } from "../sync/scope.js";
import { Selection } from "../sync/selection.js";

/** Another name with this prefix is a user's own. It is listed, so that the receiver reports it and it is not just missing. */
const PARTIAL_NAME = new RegExp(`^\\${PARTIAL_PREFIX}([0-9a-f]{24}|[0-9a-f]{16}-a|\\d+-\\d+-*)$`);

/** Windows gives every file the owner 0. */
const OWN_UID = process.geteuid?.() ?? 0;

/** A source's real path, or why it has none. */
export type Root = string | ErrorDetail;

export interface Found {
  entry: Entry;
  path: string;
  /** Absent for what a move must leave in place. */
  stat?: Version;
  /** For a folder in a sync. */
  selection?: Selection;
}

/** What shows that a file has changed. A whole `Stats` is too heavy to keep for every entry of a listing. */
export type Version = Pick<Stats, "ino" | "size" | "mtimeMs" | "ctimeMs" | "nlink">;

/** Lists the sources depth first, holding only the folders that it is inside. It never follows a link that it finds. */
export function* walk(
  { paths: typed, recursive, move, exclude, moved = [], sync }: Message<"sendRequest">,
  roots: Root[],
  guard: StateGuard,
  isGuest: boolean,
): Generator<Found, void, void> {
  const isExcluded = matcher(exclude);

  /** `index` is given for a source itself, and `parent` for what a sync finds in a folder. */
  function* list(
    path: string,
    relative: string,
    depth: number,
    index?: number,
    parent?: Selection,
  ): Generator<Found, void, void> {
    const name = path.slice(path.lastIndexOf(sep) + 1);
    try {
      const stat = lstatSync(raw(path));
      const canBeExcluded = exclude.length > 0 && !(depth === 0 && stat.isDirectory());
      if (canBeExcluded && isExcluded(shown(relative || name), stat.isDirectory())) return;
      if (parent?.ignores(name, stat.isDirectory())) return;
      const { size, ino, mtimeMs, ctimeMs, nlink } = stat;
      const mode = portableMode(stat.mode);
      const version = { ino, size, mtimeMs, ctimeMs, nlink };
      const root =
        index === undefined
          ? undefined
          : { index, identities: identitiesOf(stat, move), target: targetOf(path, move), canSendHashAlone: true };
      const common = { name, mtimeMs, root };
      if (stat.isSymbolicLink()) {
        const target = readlinkSync(raw(path), "latin1");
        return yield { path, stat: version, entry: { kind: "link", ...common, target } };
      }
      const isSparse = size > CHUNK_BYTES && stat.blocks * 512 < size;
      // A sync does not open a file that looks unchanged, and must still know that the source can be read whole.
      if (sync && stat.isFile() && !(stat.uid === OWN_UID && mode & 0o400)) accessSync(raw(path), constants.R_OK);
      const hasNoExecuteBits = process.platform === "win32" || undefined;
      if (stat.isFile())
        return yield {
          path,
          stat: version,
          entry: { kind: "file", ...common, mode, size, isSparse, hasNoExecuteBits },
        };
      if (!stat.isDirectory())
        throw new MeshError("not_a_file", `${shown(path)} is a pipe, socket or device, which cannot be copied.`);
      if (!recursive)
        throw new MeshError("not_a_file", `${shown(path)} is a folder.`, {
          suggestion: "Add -r to copy it with all that is in it.",
        });
      if (guard.isStateFolder(path)) throw protectedPath(shown(path));
      if (depth >= MAX_DEPTH)
        throw new MeshError("too_large", `${shown(path)} is more than ${MAX_DEPTH} folders deep.`);

      if (sync?.mounts?.includes(relative) && !isMounted(path))
        throw new MeshError("file_not_found", `${shown(path)} is no longer mounted.`, {
          suggestion: "Mount it again, or start the watch again to sync it as it is.",
        });

      const selection = sync && (parent?.enter(name) ?? Selection.ofTop(path, sync, !isGuest));
      const folder = opendirSync(raw(path), { encoding: "latin1", bufferSize: 128 });
      try {
        yield { path, selection, entry: { kind: "folder", ...common, mode, rules: selection?.added } };
        for (let item = folder.readSync(); item; item = folder.readSync()) {
          if (PARTIAL_NAME.test(item.name) || selection?.covers(item.name) === false) continue;
          yield* list(path + sep + item.name, childOf(relative, item.name), depth + 1, undefined, selection);
        }
      } catch (error) {
        yield problem(error, path);
      } finally {
        folder.closeSync();
      }
      // `folder/.` means what is in it, so the folder itself is not moved.
      const isKept = index !== undefined && meansContents(typed[index] ?? "");
      yield { path, stat: isKept ? undefined : version, entry: { kind: "leave" } };
    } catch (error) {
      yield problem(error, path);
    }
  }

  for (const [index, root] of roots.entries()) {
    const source = typed[index] ?? "";
    try {
      if (typeof root !== "string") throw MeshError.fromDetail(root);
      const path = toBytes(root);
      if (moved.includes(index) && !lstatSync(raw(path), { throwIfNoEntry: false })) continue;
      guard.requireOutside(path);
      if (meansFolder(source) && !lstatSync(raw(path)).isDirectory()) {
        throw new MeshError("file_not_found", `${source} is not a folder.`, {
          suggestion: "Leave out the slash at its end.",
        });
      }
      yield* list(path, "", 0, index);
    } catch (error) {
      yield problem(error, toBytes(typeof root === "string" ? root : source));
    }
  }
}

/** Whether `folder` is on another file system than the folder above it. */
export function isMounted(folder: string): boolean {
  return lstatSync(raw(folder)).dev !== lstatSync(raw(dirname(folder))).dev;
}

function targetOf(path: string, isMove: boolean): string[] | undefined {
  try {
    return identitiesOf(statSync(raw(path)), isMove);
  } catch {
    return undefined;
  }
}

function problem(error: unknown, path: string): Found {
  return { path, entry: { kind: "problem", problem: fileError(error, shown(path)).toJSON() } };
}
