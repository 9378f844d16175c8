/** The plan of a sync: what each entry needs for the destination to match the source, as with `rsync -a`. */
import { basename, join } from "node:path";
import { ignore } from "../../../../base/async.js";
import { MeshError } from "../../../../base/errors.js";
import { matcher } from "../../../../base/patterns.js";
import { protectedPath } from "../../../../platform/paths.js";
import { attempt } from "../../../../state/notes.js";
import type { Change } from "../../api.js";
import type { Entry, FileEntry, Message } from "../../messages.js";
import { foldedName } from "../../names.js";
import { raw, shown } from "../../protocol.js";
import {
  chmodSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  rmdirSync,
  unlinkSync,
  utimesSync,
  type Stats,
} from "../disk.js";
import { Quota } from "../quota.js";
import { fileMode, folderMode, isSameTime, isUnchanged, placeLink, secondsOf, type Plan } from "../receiver/placing.js";
import type { StateGuard } from "../state-guard.js";
import { Deleter, isHomeOrRoot, isSameFile, type Folder } from "./deleter.js";
import { GITIGNORE, IgnoreRules, readIgnoreFile, sizeOf } from "./ignore-rules.js";
import { GIT } from "./repository.js";
import { childOf, scopeOf, type Scope } from "./scope.js";

const HAS_MODES = process.platform !== "win32";
/** From the top. In a dry run no system call refuses a longer one. */
const MAX_PATH_BYTES = 4096;
/** Of a whole pass, since the deletions at its end need the rules of every folder. */
const MAX_IGNORE_FILES = { count: 100_000, bytes: 8 * 2 ** 20 };

type FolderEntry = Extract<Entry, { kind: "folder" }>;
type Request = NonNullable<Message<"receiveRequest">["sync"]>;

export interface MirroredFolder extends Folder {
  scope: Scope;
  listed: Set<string>;
  isFresh: boolean;
  /** Sets its mode and time, once all that is in it has been settled. */
  finish: () => void;
}

export class Mirror {
  /** Since they were last taken. */
  readonly changes: Change[] = [];
  readonly deleter: Deleter;
  readonly isDry: boolean;
  /** A file waits for the folder in its place to be deleted. */
  hasDeferred = false;
  readonly #isExcluded: (relative: string, isFolder: boolean) => boolean;
  readonly #ignoreFiles = new Quota("ignore files of this sync", MAX_IGNORE_FILES);
  #top: string | undefined;

  constructor(
    private readonly request: Request,
    private readonly guard: StateGuard,
    private readonly userHome: string,
    isSource: (stat: Stats) => boolean,
  ) {
    this.isDry = request.dryRun ?? false;
    const matches = matcher(request.exclude);
    this.#isExcluded = (relative, isFolder) => request.exclude.length > 0 && matches(shown(relative), isFolder);
    this.deleter = new Deleter(request, this.#isExcluded, guard, isSource);
  }

  /** Call with the destination, if it is a folder, before anything is written. */
  checkTop(path: string): void {
    if (!this.request.delete || !isHomeOrRoot(path, this.userHome)) return;
    throw new MeshError("path_protected", `${shown(path)} is a home or root folder, in which a sync never deletes.`, {
      suggestion: "Name the folder that should match the source, as in: mesh sync --delete proj atlas:proj",
    });
  }

  enter(entry: FolderEntry, path: string, existing: Stats | undefined, parent?: MirroredFolder): MirroredFolder {
    if (parent) this.#list(entry, parent);
    this.#top ??= path;
    const old = existing?.isDirectory() ? existing : undefined;
    if (existing && !old && !parent)
      throw new MeshError("file_exists", `${shown(path)} already exists, and is not a folder.`);
    // The source's `data/` may hold only a tracked `.gitkeep`, where the destination has a link to a larger disk.
    if (existing && !old && parent && this.deleter.isKept(parent, entry.name, existing))
      throw new MeshError("file_exists", `${shown(path)} is ignored, so it was not replaced by a folder.`, {
        suggestion: "Remove it yourself, or leave it out with --exclude.",
      });
    if (old && this.guard.isStateFolder(path)) throw protectedPath(shown(path));
    const relative = parent ? childOf(parent.relative, entry.name) : "";
    const rules = this.#rulesOf(entry, path, relative, old, parent);
    // A home folder or /tmp must not take the mode of what is synced into it.
    const keepsMode = old && !parent && ((old.mode & 0o1000) !== 0 || isHomeOrRoot(path, this.userHome));
    const mode = folderMode(entry.mode, undefined);
    if (!old) this.note(existing ? "update" : "create", path, "/");
    else if (!keepsMode && hasOtherMode(old, mode)) this.note("attributes", path, "/");
    if (!this.isDry) {
      if (existing && !old) unlinkSync(raw(path));
      // Nobody else may write in it until it is complete.
      if (!old) mkdirSync(raw(path), 0o700 | (mode & 0o055));
      else if (!keepsMode && (old.mode & 0o700) !== 0o700) attempt(() => chmodSync(raw(path), old.mode | 0o700));
    }
    const finish = this.isDry || keepsMode ? ignore : () => attempt(() => setAttributes(path, mode, entry.mtimeMs));
    const scope = parent ? parent.scope?.get(entry.name) : scopeOf(this.request.only);
    return { path, relative, ...rules, scope, listed: new Set(), isFresh: !old, finish };
  }

  /** Notes what the source did not list in `folder`. Nothing is deleted until the whole source has been read. */
  leave(folder: MirroredFolder): void {
    const { path, scope, listed, isFresh } = folder;
    if (!this.request.delete || isFresh) return;
    const extras = readdirSync(raw(path), "latin1").filter((name) => !listed.has(name) && (scope?.has(name) ?? true));
    if (extras.length === 0) return;
    // Where letter case is ignored, a file that was listed as `README` may be here as `Readme`.
    const spellings = new Map([...listed].map((name) => [foldedName(name), name]));
    const statOf = (name: string): Stats | undefined => lstatSync(raw(join(path, name)), { throwIfNoEntry: false });
    const isListed = (name: string): boolean => {
      const other = spellings.get(foldedName(name));
      const stat = other === undefined ? undefined : statOf(other);
      return stat !== undefined && isSameFile(stat, statOf(name));
    };
    const { relative, rules, ownRules } = folder;
    this.deleter.add(
      { path, relative, rules, ownRules },
      extras.filter((name) => !isListed(name)),
    );
  }

  plan(
    entry: Extract<Entry, { kind: "file" | "link" }>,
    path: string,
    existing?: Stats,
    parent?: MirroredFolder,
  ): Plan {
    if (parent) this.#list(entry, parent);
    if (existing && entry.kind === "file" && this.request.checksum) {
      if (existing.isFile() && existing.size === entry.size) return { action: "compare", path, isNew: false };
    } else if (existing && isUnchanged(entry, path, existing)) {
      if (entry.kind === "file") this.refresh(path, entry, existing);
      return { action: "unchanged" };
    }
    if (existing && !parent && !existing.isFile())
      throw new MeshError("not_a_file", `${shown(path)} is not a file, and was not replaced.`);
    const isInTheWay = parent && existing?.isDirectory() && !this.#clearFolder(path, parent);
    if (isInTheWay && !this.isDry) return { action: "deferred" };
    if (entry.kind === "file" && !this.isDry) return { action: "receive", path, isNew: !existing };
    if (entry.kind === "link" && !this.isDry) placeLink(entry, path, true);
    this.note(existing && !isInTheWay ? "update" : "create", path);
    return { action: "made", path, isNew: !existing };
  }

  /** For a file whose content is the source's already. */
  refresh(path: string, entry: FileEntry, existing = lstatSync(raw(path))): void {
    const mode = fileMode(entry, path, undefined);
    if (!existing.isFile() || (isUnchanged(entry, path, existing) && !hasOtherMode(existing, mode))) return;
    if (!this.isDry) setAttributes(path, mode, entry.mtimeMs);
    this.note("attributes", path);
  }

  note(action: Change["action"], path: string, suffix = ""): void {
    const relative = this.#top === undefined ? basename(path) : path.slice(this.#top.length).replace(/^[/\\]/, "");
    this.changes.push({
      action,
      path: shown(HAS_MODES ? relative : relative.replaceAll("\\", "/")) + (relative ? "" : ".") + suffix,
    });
  }

  #list({ name, kind }: Extract<Entry, { name: string }>, parent: MirroredFolder): void {
    // A name that came twice could turn a folder into a link while files are on their way into it.
    if (parent.listed.has(name)) throw new MeshError("bad_reply", "The sender listed a name twice.");
    parent.listed.add(name);
    const relative = childOf(parent.relative, name);
    // The source is not trusted to leave these out: it could empty them, or add a hook for git to run.
    const isGit = !this.request.noIgnore && (process.platform === "linux" ? name : foldedName(name)) === GIT;
    if (isGit || this.#isExcluded(relative, kind === "folder"))
      throw new MeshError("bad_reply", "The sender listed something that was not asked for.");
    if (relative.length > MAX_PATH_BYTES)
      throw new MeshError("too_large", `A path in ${shown(parent.path)} is longer than ${MAX_PATH_BYTES} bytes.`);
  }

  #rulesOf(
    { rules: added }: FolderEntry,
    path: string,
    relative: string,
    old: Stats | undefined,
    parent: Folder | undefined,
  ): Pick<Folder, "rules" | "ownRules"> {
    const { rules = IgnoreRules.NONE, ownRules = IgnoreRules.NONE } = added?.isRepository ? {} : (parent ?? {});
    if (this.request.noIgnore || !old) return { rules, ownRules };
    if (added?.isIgnored) return { rules: IgnoreRules.ALL, ownRules };
    const files = added?.files ?? [];
    this.#ignoreFiles.take({ count: files.length, bytes: sizeOf(files) }, () => shown(path));
    const isReplaced = added?.hasGitignore && !this.#isExcluded(childOf(relative, GITIGNORE), false);
    const own = isReplaced || !this.request.delete ? [] : readIgnoreFile(join(path, GITIGNORE));
    return {
      rules: rules.with(relative, files),
      ownRules: parent && ownRules.ignores(relative, true) ? IgnoreRules.ALL : ownRules.with(relative, own),
    };
  }

  /** Makes way for a file or a link. Returns false if that has to wait for the deletions. */
  #clearFolder(path: string, parent: MirroredFolder): boolean {
    if (readdirSync(raw(path)).length === 0) {
      if (!this.isDry) rmdirSync(raw(path));
      return true;
    }
    if (this.request.delete) this.deleter.add(parent, [basename(path)]);
    if (!this.request.delete || !this.deleter.canRemove(parent, basename(path))) {
      const suggestion = this.request.delete
        ? "Remove it yourself: it holds something that is ignored, excluded or cannot be read."
        : "Remove it, or sync with --delete.";
      throw new MeshError("not_a_file", `${shown(path)} is a folder, and was not replaced.`, { suggestion });
    }
    this.hasDeferred = !this.isDry;
    return false;
  }
}

function hasOtherMode(stat: Stats, mode: number): boolean {
  return HAS_MODES && (stat.mode & 0o7777) !== mode;
}

/** Changes only what differs. */
function setAttributes(path: string, mode: number, mtimeMs: number): void {
  const stat = lstatSync(raw(path));
  if (stat.isSymbolicLink()) return;
  // Some file systems have no modes.
  if (hasOtherMode(stat, mode)) attempt(() => chmodSync(raw(path), mode));
  if (!isSameTime(stat.mtimeMs, mtimeMs)) utimesSync(raw(path), Date.now() / 1000, secondsOf(mtimeMs));
}
