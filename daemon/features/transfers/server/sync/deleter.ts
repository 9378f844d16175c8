/** Removes from the destination what the source lacks. It never follows a link. */
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { MeshError, orUndefined } from "../../../../base/errors.js";
import { fileError } from "../../../../platform/file-errors.js";
import { attempt } from "../../../../state/notes.js";
import type { SyncPlan } from "../../messages.js";
import { MAX_DEPTH, PARTIAL_PREFIX, raw, shown } from "../../protocol.js";
import { chmodSync, lstatSync, readdirSync, rmdirSync, statSync, unlinkSync, utimesSync, type Stats } from "../disk.js";
import { secondsOf } from "../receiver/placing.js";
import { throwIfStopped } from "../shared.js";
import type { StateGuard } from "../state-guard.js";
import { GITIGNORE, IgnoreRules, readIgnoreFile } from "./ignore-rules.js";
import { GIT } from "./repository.js";
import { childOf } from "./scope.js";

/** A folder of the destination. */
export interface Folder {
  path: string;
  relative: string;
  /** The source's rules. */
  rules: IgnoreRules;
  /** The rules of `.gitignore` files that only the destination has. */
  ownRules: IgnoreRules;
}

/** One thing that has been removed, or that could not be. */
export type Removal = { relative: string } | { error: MeshError };

export class Deleter {
  readonly #queue: { folder: Folder; stat: Stats; names: string[] }[] = [];
  /** The folders that hold something which only the destination's rules ignore. */
  readonly #keptByOwnRules = new Set<string>();

  constructor(
    private readonly plan: SyncPlan,
    private readonly isExcluded: (relative: string, isFolder: boolean) => boolean,
    private readonly guard: StateGuard,
    private readonly isSource: (stat: Stats) => boolean,
  ) {}

  /** Notes names in `folder` for `run`, and changes nothing yet. */
  add(folder: Folder, names: string[]): void {
    if (names.length > 0) this.#queue.push({ folder, names, stat: lstatSync(raw(folder.path)) });
  }

  /** Whether `run` would leave nothing of `name`. */
  canRemove(folder: Folder, name: string): boolean {
    const removals = this.#remove(folder, name, true);
    for (;;) {
      const next = removals.next();
      if (next.done) return next.value;
    }
  }

  *run(): Generator<Removal, void> {
    const isDry = this.plan.dryRun ?? false;
    // One at a time, so that a folder's rules are freed once it is done.
    const queue = this.#queue.splice(0).reverse();
    for (let next; (next = queue.pop());) {
      const { folder, stat, names } = next;
      // Its path may lead somewhere else by now.
      const now = orUndefined(() => lstatSync(raw(folder.path)));
      if (now?.isDirectory() && isSameFile(now, stat)) yield* this.#removeAll(folder, now, names, isDry);
    }
  }

  /** Returns whether all of them went. The folder keeps its mode and its time. */
  *#removeAll(folder: Folder, stat: Stats, names: string[], isDry: boolean): Generator<Removal, boolean> {
    const path = raw(folder.path);
    const isUnlocked = !isDry && (stat.mode & 0o200) === 0 && attempt(() => chmodSync(path, stat.mode | 0o200));
    let count = 0;
    try {
      // A .gitignore goes last, when it is known whether it protects anything.
      for (const name of names.toSorted((one, other) => Number(one === GITIGNORE) - Number(other === GITIGNORE)))
        if (yield* this.#remove(folder, name, isDry)) count++;
    } finally {
      if (isUnlocked) attempt(() => chmodSync(path, stat.mode));
      if (!isDry && count > 0) attempt(() => utimesSync(path, Date.now() / 1000, secondsOf(stat.mtimeMs)));
    }
    return count === names.length;
  }

  /** Returns whether it went. */
  *#remove(folder: Folder, name: string, isDry: boolean): Generator<Removal, boolean> {
    throwIfStopped();
    const path = join(folder.path, name);
    const relative = childOf(folder.relative, name);
    try {
      const stat = lstatSync(raw(path), { throwIfNoEntry: false });
      if (!stat) return true;
      if (this.isKept(folder, name, stat)) return false;
      if (stat.isDirectory()) {
        if (relative.split("/").length > MAX_DEPTH)
          throw new MeshError("too_large", `${shown(path)} is more than ${MAX_DEPTH} folders deep.`);
        const own = this.plan.noIgnore ? [] : readIgnoreFile(join(path, GITIGNORE));
        const inner = { path, relative, rules: folder.rules, ownRules: folder.ownRules.with(relative, own) };
        if (!(yield* this.#removeAll(inner, stat, readdirSync(raw(path), "latin1"), isDry))) return false;
      }
      if (!isDry) (stat.isDirectory() ? rmdirSync : unlinkSync)(raw(path));
      yield { relative: stat.isDirectory() ? `${relative}/` : relative };
      return true;
    } catch (error) {
      throwIfStopped();
      yield { error: fileError(error, shown(path)) };
      return false;
    }
  }

  /** Whether `name` is ignored, excluded or protected in some other way. */
  isKept(folder: Folder, name: string, stat: Stats): boolean {
    const path = join(folder.path, name);
    const relative = childOf(folder.relative, name);
    if (name.startsWith(PARTIAL_PREFIX) || this.isSource(stat) || this.guard.isStateFolder(path)) return true;
    // An ignored folder, such as `data/`, is often a link to a larger disk here.
    const leadsToFolder = stat.isSymbolicLink() && orUndefined(() => statSync(raw(path)).isDirectory());
    const kinds = leadsToFolder ? [false, true] : [stat.isDirectory()];
    if (kinds.some((isFolder) => this.isExcluded(relative, isFolder))) return true;
    if (this.plan.noIgnore) return false;
    const isIgnoredBy = (rules: IgnoreRules): boolean => kinds.some((isFolder) => rules.ignores(relative, isFolder));
    if (name === GIT || isIgnoredBy(folder.rules)) return true;
    // Without its .gitignore, what is kept now would go in the next run.
    if (!isIgnoredBy(folder.ownRules)) return name === GITIGNORE && this.#keptByOwnRules.has(folder.path);
    for (let at = folder.path; !this.#keptByOwnRules.has(at); at = dirname(at)) this.#keptByOwnRules.add(at);
    return true;
  }
}

export function isSameFile(one: Stats, other: Stats | undefined): boolean {
  return one.ino === other?.ino && one.dev === other.dev;
}

/** Whether `path` is a root folder, somebody's home folder, or a folder that holds this user's. */
export function isHomeOrRoot(path: string, userHome: string): boolean {
  if (dirname(path) === path || /^(\/root|(\/home|\/Users|[a-z]:\\Users)([/\\][^/\\]+)?)$/i.test(path)) return true;
  const stat = lstatSync(raw(path));
  // By identity, which a link, a bind mount or letter case cannot disguise. `..` gives each real parent.
  return [userHome, orUndefined(() => userInfo().homedir) ?? userHome].some((home) => {
    for (let at = home, last: Stats | undefined; ; at += "/..") {
      const step = orUndefined(() => statSync(at));
      if (!step || isSameFile(step, last)) return false;
      if (isSameFile(step, stat)) return true;
      last = step;
    }
  });
}
