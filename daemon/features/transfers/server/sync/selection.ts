import { join, relative as relativeTo, sep } from "node:path";
import type { FolderRules, IgnoreFile, SyncPlan } from "../../messages.js";
import { GITIGNORE, IgnoreRules, readIgnoreFile } from "./ignore-rules.js";
import { GIT, Repository } from "./repository.js";
import { childOf, scopeOf, type Scope } from "./scope.js";

interface Options {
  useIgnore: boolean;
  /** Whether git's files may be read outside the source. */
  mayLeave: boolean;
}

/** What a sync takes from one folder of the source. */
export class Selection {
  /** What this folder adds to the rules. The receiver needs it, so as not to delete what is ignored. */
  readonly added: FolderRules | undefined;
  readonly #rules: IgnoreRules = IgnoreRules.NONE;
  readonly #repository: Repository | undefined;

  static ofTop(path: string, { noIgnore, only }: SyncPlan, mayLeave: boolean): Selection {
    return new Selection({ useIgnore: !noIgnore, mayLeave }, path, "", scopeOf(only), undefined);
  }

  private constructor(
    private readonly options: Options,
    private readonly path: string,
    private readonly relative: string,
    private readonly scope: Scope,
    parent: Selection | undefined,
  ) {
    if (!options.useIgnore) return;
    const own = Repository.at(path, options.mayLeave);
    const outer = own || parent || !options.mayLeave ? undefined : outerRules(path);
    this.#repository = own ?? (parent ? parent.#repository : outer?.repository);
    // An outer repository's rules do not reach into one that is nested in it.
    const inherited = own || !parent ? IgnoreRules.NONE : parent.#rules;
    if (parent && parent.#rules.ignores(relative, true)) {
      this.#rules = IgnoreRules.ALL;
      this.added = { files: [], isIgnored: true };
      return;
    }
    const gitignore = readIgnoreFile(join(path, GITIGNORE));
    const files = [...(own?.excludes() ?? outer?.files ?? []), ...gitignore];
    this.#rules = inherited.with(relative, files);
    // One that ignores itself is not sent, so the destination's may be another.
    const hasGitignore = gitignore.length > 0 && !this.#rules.ignores(childOf(relative, GITIGNORE), false);
    if (own || files.length > 0) this.added = { files, hasGitignore, isRepository: own !== undefined };
  }

  enter(name: string): Selection {
    const { options, path, relative, scope } = this;
    return new Selection(options, join(path, name), childOf(relative, name), scope?.get(name), this);
  }

  covers(name: string): boolean {
    return (this.scope?.has(name) ?? true) && !(this.options.useIgnore && name === GIT);
  }

  ignores(name: string, isFolder: boolean): boolean {
    if (!this.#rules.ignores(childOf(this.relative, name), isFolder)) return false;
    return !this.#repository?.tracks(join(this.path, name));
  }
}

/** The rules from above `folder`. There are none if they ignore the folder itself, since it was asked for by name. */
function outerRules(folder: string): { repository: Repository; files: IgnoreFile[] } | undefined {
  const repository = Repository.above(folder);
  if (!repository) return undefined;
  const names = relativeTo(repository.top, folder).split(sep);
  const files: IgnoreFile[] = [];
  let rules = IgnoreRules.NONE;
  for (const depth of names.keys()) {
    const above = names.slice(0, depth).join("/");
    const found = [
      ...(depth === 0 ? repository.excludes() : []),
      ...readIgnoreFile(join(repository.top, above, GITIGNORE)),
    ];
    rules = rules.with(above, found);
    if (rules.ignores(names.slice(0, depth + 1).join("/"), true)) return undefined;
    files.push(...found.map(({ patterns }) => ({ patterns, below: `${names.slice(depth).join("/")}/` })));
  }
  return { repository, files };
}
