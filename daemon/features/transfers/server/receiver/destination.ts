import { randomBytes } from "node:crypto";
import { basename, dirname, sep } from "node:path";
import { ignore } from "../../../../base/async.js";
import { MeshError } from "../../../../base/errors.js";
import { fileError } from "../../../../platform/file-errors.js";
import { protectedPath } from "../../../../platform/paths.js";
import { attempt } from "../../../../state/notes.js";
import type { Entry, Message } from "../../messages.js";
import { foldedName, nameProblem } from "../../names.js";
import { identitiesOf, MAX_DEPTH, PARTIAL_PREFIX, raw, shown, toBytes } from "../../protocol.js";
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  realpathSync,
  unlinkSync,
  utimesSync,
  writeFileSync,
  type Stats,
} from "../disk.js";
import type { Partials } from "./partials.js";
import { alreadyThere, folderMode, isUnchanged, placeLink, secondsOf, type Plan } from "./placing.js";
import { Quota, type Amount } from "../quota.js";
import type { StateGuard } from "../state-guard.js";
import { Mirror, type MirroredFolder } from "../sync/mirror.js";
import type { Target } from "./target.js";

type Named = Extract<Entry, { name: string }>;

/** Of a folder and those above it, wherever names have to be remembered. */
const MAX_NAMES = { count: 5_000_000, bytes: 256 * 2 ** 20 };

interface OpenFolder {
  /** Absent when it could not be made. */
  path?: string;
  finish?: () => void;
  names: Map<string, string>;
  /** Its share of the quota of names. */
  held: Amount;
  /** A name was refused for the quota, so what the source lacks is not known. */
  isOverfull?: boolean;
  /** This transfer made it, so there is nothing in it to compare with. */
  isFresh?: boolean;
  /** This transfer made it, in this attempt or an earlier one. */
  isOurs?: boolean;
  mirrored?: MirroredFolder;
}

/** Maps a listing to paths inside the destination. It descends only into real folders, never through a link. */
export class Destination {
  /** In a sync, it decides what each entry needs. */
  readonly mirror: Mirror | undefined;
  readonly #stack: OpenFolder[] = [];
  #ignoresCase: boolean | undefined;
  #lastRoot = -1;
  readonly #rootNames = new Map<string, string>();
  readonly #names = new Quota("names in one folder", MAX_NAMES);
  readonly #sources = new Set<string>();

  constructor(
    private readonly request: Message<"receiveRequest">,
    private readonly target: Target,
    private readonly guard: StateGuard,
    private readonly partials: Partials,
    userHome: string,
  ) {
    this.mirror = request.sync && new Mirror(request.sync, guard, userHome, (stat) => this.#isSource(stat));
    if (target.isFolder) this.mirror?.checkTop(target.path);
    // The probe writes a file.
    if (this.mirror?.isDry) this.#ignoresCase = process.platform !== "linux";
  }

  get isComplete(): boolean {
    return this.#stack.length === 0;
  }

  /** The index of the source that the last entry completed, if any. */
  get finishedRoot(): number | undefined {
    return this.isComplete ? this.#lastRoot : undefined;
  }

  /** Throws `bad_reply` for an invalid listing. Any other error fails only this entry. */
  plan(entry: Exclude<Entry, { kind: "problem" }>): Plan {
    const parent = this.#stack.at(-1);
    if (entry.kind === "leave") {
      if (!parent) throw new MeshError("bad_reply", "The sender left a folder that it had not entered.");
      this.#stack.pop();
      this.#names.release(parent.held);
      if (parent.mirrored && !parent.isOverfull) this.mirror?.leave(parent.mirrored);
      return parent.path && parent.finish
        ? { action: "close", path: parent.path, finish: parent.finish }
        : { action: "inFailedFolder" };
    }
    const entered: OpenFolder = { names: new Map(), held: { count: 0, bytes: 0 } };
    if (entry.kind === "folder") this.#stack.push(entered);
    if (this.#stack.length > MAX_DEPTH) throw new MeshError("bad_reply", "The listing is too deep.");
    if (parent && parent.path === undefined) return { action: "inFailedFolder" };
    if (parent && (this.mirror || this.#ignoresCase)) this.#hold(entry.name, parent);
    const path =
      parent?.path === undefined ? this.#rootPath(entry) : this.#childPath(parent.path, entry.name, parent.names);
    try {
      const { mirror } = this;
      const isFree = parent?.isFresh && (entry.kind === "file" || mirror?.isDry);
      const existing = isFree ? undefined : lstatSync(raw(path), { throwIfNoEntry: false });
      if (this.#isSource(existing)) throw ontoItself(path, "into");
      if (entry.kind !== "folder")
        return mirror?.plan(entry, path, existing, parent?.mirrored) ?? this.#planFile(entry, path, existing);
      const mirrored = mirror?.enter(entry, path, existing, parent?.mirrored);
      Object.assign(
        entered,
        mirrored ? { mirrored, finish: mirrored.finish } : this.#enter(entry, path, existing, parent),
      );
      entered.path = path;
      entered.isFresh = !existing?.isDirectory();
      // The contents of several source folders may be merged here.
      if (path === this.target.path && this.request.names.length > 1) entered.names = this.#rootNames;
      return { action: "entered", path };
    } catch (error) {
      throw fileError(error, shown(path));
    }
  }

  #hold(name: string, folder: OpenFolder): void {
    try {
      this.#names.take({ count: 1, bytes: name.length }, () => shown(folder.path ?? ""));
    } catch (error) {
      folder.isOverfull = true;
      throw error;
    }
    folder.held.count++;
    folder.held.bytes += name.length;
  }

  /** A source's name comes from the caller, so a sender cannot slip in a file that was not asked for. */
  #rootPath({ root, kind }: Named): string {
    const { names, recursive = true, durable, sync } = this.request;
    const name = root && root.index > this.#lastRoot ? names[root.index] : undefined;
    // Without -r a copy follows a link that it names, and a move takes the link itself.
    const mayBeLink = !sync && (recursive || durable);
    const isAllowed = kind === "folder" ? recursive : name !== null && (kind === "file" || mayBeLink);
    if (!root || name === undefined || !isAllowed)
      throw new MeshError("bad_reply", "The sender listed something that was not asked for.");
    this.#lastRoot = root.index;
    const path =
      name === null || !this.target.isFolder || (sync && kind === "folder")
        ? this.target.pathFor(kind)
        : this.#childPath(this.target.path, toBytes(name), this.#rootNames);
    if (names.length === 1) this.target.written = path;
    for (const identity of root.identities) this.#sources.add(identity);
    for (let at = path; ; at = dirname(at)) {
      const stat = lstatSync(raw(at), { throwIfNoEntry: false });
      const isOwnTarget = at === path && stat && identitiesOf(stat, durable).some((key) => root.target?.includes(key));
      if (isOwnTarget || this.#isSource(stat)) throw ontoItself(at, at === path ? "onto" : "into");
      if (dirname(at) === at) break;
    }
    if (kind === "folder" && !sync) this.target.beginTree();
    if (kind === "link") this.target.beginLink();
    return path;
  }

  #isSource(stat: Stats | undefined): boolean {
    return stat !== undefined && identitiesOf(stat, this.request.durable).some((key) => this.#sources.has(key));
  }

  #childPath(folder: string, name: string, siblings: Map<string, string>): string {
    const path = folder + (folder.endsWith(sep) ? "" : sep) + name;
    const problem = nameProblem(process.platform, name);
    if (problem)
      throw new MeshError("invalid_argument", `"${shown(name)}", in ${shown(folder)}, ${problem}.`, {
        suggestion: "Rename it, or exclude it.",
      });
    if (isShortName(path, name)) {
      const message = `"${shown(name)}" is the short name of another file in ${shown(folder)}.`;
      throw new MeshError("file_exists", message, { suggestion: "Rename it, or exclude it." });
    }
    this.#ignoresCase ??= probeCase(folder);
    if (!this.#ignoresCase && siblings !== this.#rootNames) return path;
    const key = this.#ignoresCase ? foldedName(name) : name;
    const other = siblings.get(key);
    if (other !== undefined) {
      const message = `"${shown(name)}" and "${shown(other)}" would be one name in ${shown(folder)}.`;
      throw new MeshError("file_exists", message, { suggestion: "Rename one of them." });
    }
    siblings.set(key, name);
    return path;
  }

  #enter(
    { mode, mtimeMs, root }: Extract<Entry, { kind: "folder" }>,
    path: string,
    existing: Stats | undefined,
    parent: OpenFolder | undefined,
  ): Pick<OpenFolder, "finish" | "isOurs"> {
    if (existing && !existing.isDirectory())
      throw new MeshError("file_exists", `${shown(path)} already exists, and is not a folder.`);
    if (existing && this.guard.isStateFolder(path)) throw protectedPath(shown(path));
    // Nobody else may write in it until it is complete.
    if (!existing) mkdirSync(raw(path), 0o700 | (mode & 0o055));
    // One note covers everything beneath the folder.
    const needsNote = !this.target.isNewTree && !parent?.isOurs;
    if (needsNote && !existing) this.partials.noteFolder(path);
    const isNoted = needsNote && this.partials.isUnfinishedFolder(path);
    const isOurs = isNoted || parent?.isOurs;
    // A folder that only receives another's contents, or that may not be replaced, keeps its own mode.
    const keepsMode = (root && path === this.target.path) || !this.request.overwrite;
    const old = isOurs || this.target.isNewTree ? undefined : existing;
    if (old && keepsMode) return { finish: ignore };
    if (existing && (mode & 0o700) !== 0o700) attempt(() => chmodSync(raw(path), existing.mode | 0o700));
    const finish = (): void => {
      attempt(() => chmodSync(raw(path), folderMode(mode, old)));
      attempt(() => utimesSync(raw(path), Date.now() / 1000, secondsOf(mtimeMs)));
      if (isNoted) this.partials.finishFolder(path);
    };
    return { finish, isOurs };
  }

  #planFile(entry: Exclude<Named, { kind: "folder" }>, path: string, existing: Stats | undefined): Plan {
    const { overwrite, durable } = this.request;
    const looksUnchanged = existing !== undefined && isUnchanged(entry, path, existing);
    // A move that may replace the file has nothing to gain by reading it.
    if (looksUnchanged && entry.kind === "file" && !(durable && overwrite))
      return { action: "compare", path, isNew: false };
    if (looksUnchanged && !durable) return { action: "unchanged" };
    if (existing && !existing.isFile() && !existing.isSymbolicLink()) {
      const kind = existing.isDirectory() ? "a folder" : "a pipe, socket or device";
      throw new MeshError("not_a_file", `${shown(path)} is ${kind}, and was not replaced.`);
    }
    const mayReplace = overwrite || looksUnchanged;
    if (existing && !mayReplace) throw alreadyThere(path);
    if (entry.kind === "file") return { action: "receive", path, isNew: !existing };
    placeLink(entry, path, mayReplace);
    return { action: "made", path, isNew: !existing };
  }
}

function ontoItself(path: string, how: "onto" | "into"): MeshError {
  return new MeshError("invalid_argument", `${shown(path)} cannot be copied or moved ${how} itself.`, {
    details: { itself: how },
  });
}

/** Whether Windows takes `name`, such as `BASHRC~1`, for a file in that folder that has another. */
function isShortName(path: string, name: string): boolean {
  if (process.platform !== "win32" || !name.includes("~") || !existsSync(raw(path))) return false;
  return foldedName(basename(realpathSync(raw(path), "latin1"))) !== foldedName(name);
}

/** Whether the file system under `folder` ignores letter case. */
function probeCase(folder: string): boolean {
  const stem = folder + sep + PARTIAL_PREFIX + randomBytes(8).toString("hex");
  if (!attempt(() => writeFileSync(raw(`${stem}-a`), "", { flag: "wx" }))) return process.platform !== "linux";
  const ignoresCase = existsSync(raw(`${stem}-A`));
  unlinkSync(raw(`${stem}-a`));
  return ignoresCase;
}
