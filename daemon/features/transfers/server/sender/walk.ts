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
import {
  accessSync,
  constants,
  lstatSync,
  opendirSync,
  readlinkSync,
  statSync,
  type Dir,
  type Stats,
} from "../disk.js";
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

/** Where a walk has come to. */
interface Position {
  path: string;
  name: string;
  /** From the source, for which it is empty. */
  relative: string;
  depth: number;
  /** Given for a source itself. */
  index?: number;
  /** Given for what a sync finds in a folder. */
  parent?: Selection;
}

/** Lists the sources depth first, holding only the folders that it is inside. It never follows a link that it finds. */
export class Walk {
  readonly #isExcluded: ReturnType<typeof matcher>;

  constructor(
    private readonly request: Message<"sendRequest">,
    private readonly roots: Root[],
    private readonly guard: StateGuard,
    private readonly isGuest: boolean,
  ) {
    this.#isExcluded = matcher(request.exclude);
  }

  *list(): Generator<Found, void, void> {
    const { paths: typed, moved = [] } = this.request;
    for (const [index, root] of this.roots.entries()) {
      const source = typed[index] ?? "";
      try {
        if (typeof root !== "string") throw MeshError.fromDetail(root);
        const path = toBytes(root);
        if (moved.includes(index) && !lstatSync(raw(path), { throwIfNoEntry: false })) continue;
        this.guard.requireOutside(path);
        if (meansFolder(source) && !lstatSync(raw(path)).isDirectory()) {
          throw new MeshError("file_not_found", `${source} is not a folder.`, {
            suggestion: "Leave out the slash at its end.",
          });
        }
        const position = { path, name: path.slice(path.lastIndexOf(sep) + 1), relative: "", depth: 0, index };
        const found = this.#examine(position);
        if (found?.entry.kind === "folder") yield* this.#listFolder(position, found);
        else if (found) yield found;
      } catch (error) {
        yield problem(error, toBytes(typeof root === "string" ? root : source));
      }
    }
  }

  *#listFolder(
    { path, relative, depth, index }: Position,
    { entry, stat, selection }: Found,
  ): Generator<Found, void, void> {
    let folder: Dir;
    try {
      folder = opendirSync(raw(path), { encoding: "latin1", bufferSize: 128 });
    } catch (error) {
      return yield problem(error, path);
    }
    try {
      yield { path, selection, entry };
      for (let item = folder.readSync(); item; item = folder.readSync()) {
        const { name } = item;
        if (PARTIAL_NAME.test(name) || selection?.covers(name) === false) continue;
        const position = {
          path: path + sep + name,
          name,
          relative: childOf(relative, name),
          depth: depth + 1,
          parent: selection,
        };
        const found = this.#examine(position);
        if (found?.entry.kind === "folder") yield* this.#listFolder(position, found);
        else if (found) yield found;
      }
    } catch (error) {
      yield problem(error, path);
    } finally {
      folder.closeSync();
    }
    // `folder/.` means what is in it, so the folder itself is not moved.
    const isKept = index !== undefined && meansContents(this.request.paths[index] ?? "");
    yield { path, stat: isKept ? undefined : stat, entry: { kind: "leave" } };
  }

  /** Undefined for what is left out. It is no generator, since one for each file would slow a large tree. */
  #examine(position: Position): Found | undefined {
    const { path, name, relative, depth, parent } = position;
    try {
      const stat = lstatSync(raw(path));
      const canBeExcluded = this.request.exclude.length > 0 && !(depth === 0 && stat.isDirectory());
      if (canBeExcluded && this.#isExcluded(shown(relative || name), stat.isDirectory())) return undefined;
      return parent?.ignores(name, stat.isDirectory()) ? undefined : this.#describe(position, stat);
    } catch (error) {
      return problem(error, path);
    }
  }

  #describe(position: Position, stat: Stats): Found {
    const { path, name, index, parent } = position;
    const { move, sync } = this.request;
    const { size, ino, mtimeMs, ctimeMs, nlink } = stat;
    const mode = portableMode(stat.mode);
    const version = { ino, size, mtimeMs, ctimeMs, nlink };
    const root =
      index === undefined
        ? undefined
        : { index, identities: identitiesOf(stat, move), target: targetOf(path, move), canSendHashAlone: true };
    if (stat.isSymbolicLink()) {
      const target = readlinkSync(raw(path), "latin1");
      return { path, stat: version, entry: { kind: "link", name, mtimeMs, root, target } };
    }
    if (stat.isFile()) {
      // A sync does not open a file that looks unchanged, and must still know that the source can be read whole.
      if (sync && !(stat.uid === OWN_UID && mode & 0o400)) accessSync(raw(path), constants.R_OK);
      const isSparse = size > CHUNK_BYTES && stat.blocks * 512 < size;
      const hasNoExecuteBits = process.platform === "win32" || undefined;
      const entry: Entry = { kind: "file", name, mtimeMs, root, mode, size, isSparse, hasNoExecuteBits };
      return { path, stat: version, entry };
    }
    if (!stat.isDirectory())
      throw new MeshError("not_a_file", `${shown(path)} is a pipe, socket or device, which cannot be copied.`);
    this.#requireEnterable(position);
    const selection = sync && (parent?.enter(name) ?? Selection.ofTop(path, sync, !this.isGuest));
    const entry: Entry = { kind: "folder", name, mtimeMs, root, mode, rules: selection?.added };
    return { path, stat: version, selection, entry };
  }

  #requireEnterable({ path, relative, depth }: Position): void {
    const { recursive, sync } = this.request;
    if (!recursive) {
      throw new MeshError("not_a_file", `${shown(path)} is a folder.`, {
        suggestion: "Add -r to copy it with all that is in it.",
      });
    }
    if (this.guard.isStateFolder(path)) throw protectedPath(shown(path));
    if (depth >= MAX_DEPTH) throw new MeshError("too_large", `${shown(path)} is more than ${MAX_DEPTH} folders deep.`);
    if (sync?.mounts?.includes(relative) && !isMounted(path)) {
      throw new MeshError("file_not_found", `${shown(path)} is no longer mounted.`, {
        suggestion: "Mount it again, or start the watch again to sync it as it is.",
      });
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
