/**
 * Finds out which paths of a sync's source change. On Linux it watches each folder that is synced, so an ignored
 * `node_modules` costs nothing. Other systems watch a whole tree at once.
 */
import { EventEmitter } from "node:events";
import { basename, dirname, join, sep } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { nextEvent } from "../../../../base/async.js";
import { errnoOf, MeshError, orUndefined } from "../../../../base/errors.js";
import { MAX_CHANGED_PATHS, type Message } from "../../messages.js";
import { bytesOf, raw, shown, toBytes } from "../../protocol.js";
import { existsSync, lstatSync, watch, type FSWatcher } from "../disk.js";
import type { SourceSetup } from "../sender/source.js";
import { isMounted, Walk } from "../sender/walk.js";
import { throwIfStopped } from "../shared.js";
import { StateGuard } from "../state-guard.js";
import { GITIGNORE } from "./ignore-rules.js";
import { childOf } from "./scope.js";

const IS_RECURSIVE = process.platform !== "linux";
/** An editor saves in several steps, which this outlasts. */
const SETTLE_MS = 25;
/** No event tells that the source itself or a disk in it has come back, so they are looked at this often. */
const POLL_MS = 1000;
/** A quarter of the queue that Linux keeps by default. Past that queue, events are dropped without a word. */
const MAX_EVENTS = 4096;
/** The swap, lock and probe files of Vim, Emacs and JetBrains' editors. */
const EDITORS_OWN = /^(\..+\.sw[a-px]|\.#.+|4913|.+___jb_(tmp|old)___)$/s;
const TOP = "";

export class Watcher {
  /** By relative path. Where the whole tree is watched at once, only the top has a watcher. */
  readonly #folders = new Map<string, FSWatcher | undefined>();
  readonly #changed = new Set([TOP]);
  readonly #events = new EventEmitter();
  readonly #top: string;
  readonly #mounts = new Set<string>();
  /** What was last found at the top and at each mount point. */
  readonly #identities = new Map<string, string | undefined>([[TOP, undefined]]);
  #eventCount = 0;

  constructor(private readonly setup: SourceSetup) {
    const [root = ""] = setup.roots;
    if (typeof root !== "string") throw MeshError.fromDetail(root);
    this.#top = toBytes(root);
  }

  /** The paths that have changed, or none after a while. The first answer is the top, once all is being watched. */
  async next(): Promise<Message<"changed">> {
    if (this.#changed.size === 0) await nextEvent(this.#events, "change", POLL_MS);
    for (const [relative, last] of this.#identities) if (this.#identify(relative) !== last) this.#changed.add(TOP);
    if (this.#changed.size === 0) return { paths: [], mounts: [] };
    await sleep(SETTLE_MS);
    const isEverything =
      this.#changed.has(TOP) || this.#changed.size > MAX_CHANGED_PATHS || this.#eventCount > MAX_EVENTS;
    const paths = isEverything ? [TOP] : [...this.#changed];
    this.#changed.clear();
    this.#eventCount = 0;
    const listed = this.#watchAfresh(paths);
    const isDeleted = (path: string): boolean => this.#deletes && !existsSync(raw(join(this.#top, path)));
    return {
      paths: paths.filter((path) => path === TOP || listed.has(path) || isDeleted(path)),
      mounts: [...this.#mounts],
    };
  }

  close(): void {
    this.#forget([TOP]);
  }

  get #deletes(): boolean {
    return this.setup.request.sync?.delete ?? false;
  }

  /** Notes what is at `relative` now, and returns that. */
  #identify(relative: string): string | undefined {
    const stat = orUndefined(() => lstatSync(raw(join(this.#top, relative))));
    const identity = stat && `${stat.dev} ${stat.ino}`;
    this.#identities.set(relative, identity);
    return identity;
  }

  /** Watches the folders at and under `paths`. Returns those of `paths` that a sync would list. */
  #watchAfresh(paths: string[]): Set<string> {
    const { request, roots, state, isGuest } = this.setup;
    const wanted = new Set(paths);
    const listed = new Set<string>();
    this.#forget(paths);
    const narrowed = { ...request, sync: { ...request.sync, only: paths } };
    for (const { entry, path } of new Walk(narrowed, roots, new StateGuard(state), isGuest).list()) {
      throwIfStopped();
      const relative = path.slice(this.#top.length + 1).replaceAll(sep, "/");
      if (wanted.has(relative)) listed.add(relative);
      // The walk has not read this folder yet, so nothing in it is missed.
      if (entry.kind === "folder" && !this.#folders.has(relative)) this.#watchFolder(path, relative);
      if (entry.kind === "file" && relative === TOP) this.#watchLoneFile();
    }
    return listed;
  }

  #forget(paths: string[]): void {
    const prefixes = paths.filter((path) => this.#folders.has(path)).map((path) => childOf(path, ""));
    for (const [relative, watcher] of prefixes.length > 0 ? this.#folders : []) {
      if (!prefixes.some((prefix) => `${relative}/`.startsWith(prefix))) continue;
      watcher?.close();
      this.#folders.delete(relative);
    }
  }

  #watchFolder(path: string, relative: string): void {
    if (this.#mounts.size < MAX_CHANGED_PATHS && orUndefined(() => isMounted(path))) {
      this.#mounts.add(relative);
      this.#identify(relative);
    }
    const onName = (name: string): void => this.#onEvent(childOf(relative, name.replaceAll(sep, "/")));
    this.#folders.set(relative, IS_RECURSIVE && relative !== TOP ? undefined : this.#open(path, IS_RECURSIVE, onName));
  }

  /** Through its folder, since a save may put another file in its place. */
  #watchLoneFile(): void {
    const onName = (name: string): void => {
      if (name === basename(this.#top)) this.#note(TOP);
    };
    this.#folders.set(TOP, this.#open(dirname(this.#top), false, onName));
  }

  #open(path: string, recursive: boolean, onName: (name: string) => void): FSWatcher | undefined {
    try {
      return watch(bytesOf(path), { recursive, encoding: "latin1" }, (_kind, name) =>
        name === null ? this.#note(TOP) : onName(name),
      ).on("error", () => this.#note(TOP));
    } catch (error) {
      // Any other failure is the sync's to report.
      if (errnoOf(error) !== "ENOSPC" && errnoOf(error) !== "EMFILE") return undefined;
      throw new MeshError("cap_reached", `The system's limit on watched folders was reached at ${shown(path)}.`, {
        suggestion: "Exclude some folders, or raise fs.inotify.max_user_watches and max_user_instances there.",
      });
    }
  }

  #onEvent(path: string): void {
    const slash = path.lastIndexOf("/");
    const folder = path.slice(0, Math.max(slash, 0));
    const name = path.slice(slash + 1);
    this.#eventCount++;
    // Without --delete, a copy of such a file would stay for good.
    if (!this.#folders.has(folder) || (!this.#deletes && EDITORS_OWN.test(name))) return;
    // A change to a watched folder itself comes under its own name.
    this.#note(name === GITIGNORE || path === basename(this.#top) ? folder : path);
  }

  #note(path: string): void {
    if (this.#changed.size <= MAX_CHANGED_PATHS) this.#changed.add(path);
    this.#events.emit("change");
  }
}
