/**
 * A search has two passes. The first runs on every core, in no order, and gives only the names of the files that
 * match. The second reads the lines of just those that the page needs, in order. So pages are stable, and a pattern
 * that matches everywhere costs little more than one that is rare.
 */
import { stat } from "node:fs/promises";
import { basename, dirname, join, sep } from "node:path";
import { onAbort } from "../../../../base/async.js";
import { MeshError } from "../../../../base/errors.js";
import { exactTime } from "../../../../base/text.js";
import { TIMEOUTS } from "../../../../base/timeouts.js";
import { onDisk, onTarget } from "../../../../platform/disk.js";
import { requireRegular } from "../../../../platform/file-errors.js";
import type { Paths } from "../../../../platform/paths.js";
import type { Caller } from "../../../../rpc/caller.js";
import { FILE_PAGE_BYTES, type SearchFiles, type SearchMatch, type SearchPage } from "../../api.js";
import { parseGlob, skipFolder } from "./glob.js";
import { decode, matchesIn } from "./matches.js";
import { Ripgrep } from "./ripgrep.js";

const DEFAULT_LIMIT = 100;
const MAX_SEARCHES_A_CALLER = 32;
/** More than fit in a page. */
const MAX_NAMES = 4096;
/** For one run of the second pass. Windows takes a command line of 32,767 characters. */
const BATCH = { files: 128, chars: 24_000 };
const SKIPPED = "Some files or folders were not searched: they could not be read, or their names are not UTF-8.";

export class Searcher {
  /** By caller. */
  readonly #running = new Map<string, number>();

  constructor(private readonly paths: Paths) {}

  async search(path: string, request: SearchFiles, caller: Caller): Promise<SearchPage> {
    if ((this.#running.get(caller.owner) ?? 0) >= MAX_SEARCHES_A_CALLER)
      throw new MeshError("cap_reached", `${caller.name} already has ${MAX_SEARCHES_A_CALLER} searches running there.`);
    const controller = new AbortController();
    const late = `The search of ${path} did not end within ${exactTime(TIMEOUTS.search)}.`;
    const deadline = setTimeout(() => controller.abort(new MeshError("search_timed_out", late)), TIMEOUTS.search);
    const withdraw = onAbort(caller.signal, () => controller.abort(caller.signal.reason));
    this.#count(caller, 1);
    try {
      return await new Search(path, request, this.paths, caller, controller.signal).page();
    } finally {
      clearTimeout(deadline);
      withdraw();
      this.#count(caller, -1);
    }
  }

  #count({ owner }: Caller, change: number): void {
    const count = (this.#running.get(owner) ?? 0) + change;
    if (count > 0) this.#running.set(owner, count);
    else this.#running.delete(owner);
  }
}

class Search {
  readonly #ripgrep: Ripgrep;
  /** Where the last page ended. */
  readonly #after: { path: string; line: number };
  readonly #patternArgs: string[];
  #hasSkipped = false;

  constructor(
    private readonly root: string,
    private readonly request: SearchFiles,
    private readonly paths: Paths,
    private readonly caller: Caller,
    private readonly signal: AbortSignal,
  ) {
    const { pattern, literal, ignoreCase, after } = request;
    const [, line, path = ""] = /^(\d+):(.*)$/s.exec(after ?? "0:") ?? [];
    if (line === undefined) throw new MeshError("invalid_argument", "after must be the nextAfter of an earlier page.");
    if (pattern?.includes("\n"))
      throw new MeshError("invalid_argument", "A pattern matches within one line, so it cannot hold a line end.");
    this.#after = { path, line: Number(line) };
    this.#ripgrep = new Ripgrep(signal, caller.folder);
    // Joined to its flag, a pattern can never be read as one.
    this.#patternArgs = [
      `--regexp=${pattern}`,
      "--crlf",
      ...flags({ "--fixed-strings": literal, "--ignore-case": ignoreCase }),
    ];
  }

  async page(): Promise<SearchPage> {
    const { pattern, limit = DEFAULT_LIMIT } = this.request;
    const found: SearchMatch[] = [];
    let bytes = 0;
    let nextAfter: string | null = null;
    for await (const match of this.#results()) {
      if (match.path === this.#after.path && match.line <= this.#after.line) continue;
      bytes += Buffer.byteLength(JSON.stringify(pattern === undefined ? match.path : match)) + 1;
      const last = found.at(-1);
      if (last && (found.length === limit || bytes > FILE_PAGE_BYTES)) {
        nextAfter = `${last.line}:${last.path}`;
        break;
      }
      found.push(match);
    }
    const results = pattern === undefined ? { paths: found.map(({ path }) => path) } : { matches: found };
    const warning = this.#hasSkipped || this.#ripgrep.complaint !== undefined ? SKIPPED : undefined;
    return { path: this.root, ...results, truncated: nextAfter !== null, nextAfter, warning };
  }

  async *#results(): AsyncGenerator<SearchMatch> {
    const { pattern, context = 0 } = this.request;
    for (let from = this.#after.path; ;) {
      const names = await this.#firstNames(from);
      const last = names.length === MAX_NAMES ? names.at(-1) : undefined;
      for (const batch of batches(names)) {
        const files = await this.#permitted(batch);
        if (pattern === undefined) yield* files.map((path) => ({ path, line: 0, text: "" }));
        else if (files.length > 0) yield* matchesIn(this.#ripgrep, files, this.#patternArgs, context);
      }
      if (last === undefined) return;
      from = `${last}\0`;
    }
  }

  /** The first pass. It gives the earliest paths from `from` on, in order. */
  async #firstNames(from: string): Promise<string[]> {
    const { root, caller } = this;
    const { pattern, hidden, noIgnore } = this.request;
    const stats = await onTarget(root, (safe) => stat(safe), { caller });
    if (!stats.isDirectory()) requireRegular(stats, root);
    const [folder, start] = stats.isDirectory() ? [root, "."] : [dirname(root), `.${sep}${basename(root)}`];
    const glob = parseGlob(this.request.glob);
    const args = [
      ...(pattern === undefined ? ["--files"] : ["--files-with-matches", ...this.#patternArgs]),
      ...flags({ "--hidden": hidden, "--glob=!.git": hidden, "--no-ignore": noIgnore }),
      // Inside a repository this flag would also apply the .gitignore files above it.
      ...flags({ "--no-require-git": caller.folder !== undefined || !(await this.#isInRepository(folder)) }),
      ...flags({ "--no-ignore-global": caller.folder !== undefined }),
      ...glob.args,
      // Dropping its matches afterwards is not enough: how long that takes would tell whether a pattern fits the key.
      ...skipFolder(folder, this.paths.stateFolder),
    ];
    const prefix = join(folder, sep);
    let names: string[] = [];
    for await (const piece of this.#ripgrep.run(
      [...args, "--null", "--no-ignore-messages", "--", start],
      "\0",
      folder,
    )) {
      for (const listed of decode(piece).split("\0").slice(0, -1)) {
        const name = listed.slice("./".length);
        if (prefix + name >= from && glob.fits(name.replaceAll(sep, "/"))) names.push(prefix + name);
      }
      if (names.length >= 2 * MAX_NAMES) names = names.sort().slice(0, MAX_NAMES);
    }
    this.#refuseBadPattern();
    return names.sort().slice(0, MAX_NAMES);
  }

  /** With its messages about files turned off, ripgrep has words only for a pattern or a glob that it cannot use. */
  #refuseBadPattern(): void {
    const { complaint } = this.#ripgrep;
    if (!complaint) return;
    const reason = /^error: (.*)/m.exec(complaint)?.[1] ?? complaint.replace(/^rg: |\n.*/gs, "");
    throw new MeshError("invalid_argument", `ripgrep cannot use that pattern or glob: ${reason}.`, {
      suggestion: "Escape characters such as ( and [ with a backslash, or set literal to search for plain text.",
    });
  }

  async #isInRepository(folder: string): Promise<boolean> {
    const git = join(folder, ".git");
    if (await onDisk(git, () => stat(git), { caller: this.caller }).then(Boolean, () => false)) return true;
    return dirname(folder) !== folder && this.#isInRepository(dirname(folder));
  }

  /** Leaves out what a read would refuse, such as the state folder. Nothing in the reply shows that it was there. */
  async #permitted(files: string[]): Promise<string[]> {
    this.signal.throwIfAborted();
    const check = async (path: string): Promise<string[]> => {
      try {
        if ((await this.paths.follow(path, { caller: this.caller })).exists) return [path];
      } catch (error) {
        if (MeshError.from(error).is("path_protected")) return [];
      }
      this.#hasSkipped = true;
      return [];
    };
    return (await Promise.all(files.map(check))).flat();
  }
}

function flags(wanted: Record<string, boolean | undefined>): string[] {
  return Object.keys(wanted).filter((flag) => wanted[flag]);
}

function* batches(paths: string[]): Generator<string[]> {
  let batch: string[] = [];
  let chars = 0;
  for (const path of paths) {
    chars += path.length;
    if (batch.push(path) < BATCH.files && chars < BATCH.chars) continue;
    yield batch;
    batch = [];
    chars = 0;
  }
  yield batch;
}
