/**
 * What a git repository adds to its `.gitignore` files. It is read here, because git may be missing, and because
 * running git in a folder runs whatever that folder's settings name.
 */
import { dirname, join, resolve } from "node:path";
import type { IgnoreFile } from "../../messages.js";
import { raw } from "../../protocol.js";
import { lstatSync } from "../disk.js";
import { readGitFile, readIgnoreFile } from "./ignore-rules.js";

export const GIT = ".git";
const MAX_SETTINGS_BYTES = 1024 * 1024;
/** Holds over two million files. */
const MAX_INDEX_BYTES = 256 * 1024 * 1024;
/** The layout of the index, from gitformat-index(5). */
const INDEX = { signature: "DIRC", headerBytes: 12, statBytes: 40, extendedFlag: 0x4000 };

export class Repository {
  readonly #git: string;
  /** Linked work trees share this folder. */
  readonly #common: string;
  #tracked: Set<string> | undefined;

  /** The repository whose work tree has `top` as its top. `mayLeave` allows a `.git` file that points elsewhere. */
  static at(top: string, mayLeave: boolean): Repository | undefined {
    const git = join(top, GIT);
    const stat = lstatSync(raw(git), { throwIfNoEntry: false });
    if (stat?.isDirectory()) return new Repository(top, git, git);
    const elsewhere = stat && mayLeave && /^gitdir: (.+)/.exec(textOf(git))?.[1];
    if (!elsewhere) return undefined;
    const own = resolve(top, elsewhere);
    return new Repository(top, own, resolve(own, textOf(join(own, "commondir")).trim()));
  }

  /** The repository that `folder` lies beneath. */
  static above(folder: string): Repository | undefined {
    const parent = dirname(folder);
    return parent === folder ? undefined : (Repository.at(parent, true) ?? Repository.above(parent));
  }

  private constructor(
    readonly top: string,
    git: string,
    common: string,
  ) {
    this.#git = git;
    this.#common = common;
  }

  excludes(): IgnoreFile[] {
    const info = join(this.#common, "info");
    // A link could lead out of what the caller may read.
    return lstatSync(raw(info), { throwIfNoEntry: false })?.isDirectory() ? readIgnoreFile(join(info, "exclude")) : [];
  }

  /** Whether `path` is a tracked file, or a folder that holds one. Git never ignores those. */
  tracks(path: string): boolean {
    if (!this.#tracked) {
      const index = readGitFile(join(this.#git, "index"), MAX_INDEX_BYTES);
      const hashBytes = /objectformat\s*=\s*sha256/i.test(textOf(join(this.#common, "config"))) ? 32 : 20;
      this.#tracked = new Set();
      for (const name of index ? namesIn(index, hashBytes) : []) {
        for (let at = join(this.top, name); at.length > this.top.length && !this.#tracked.has(at); at = dirname(at))
          this.#tracked.add(at);
      }
    }
    return this.#tracked.has(path);
  }
}

function textOf(path: string): string {
  return readGitFile(path, MAX_SETTINGS_BYTES)?.toString("latin1") ?? "";
}

/** The paths in an index of version 2, 3 or 4. It stops at the first damage. */
function* namesIn(index: Buffer, hashBytes: number): Generator<string, void> {
  if (index.length < INDEX.headerBytes || index.toString("latin1", 0, 4) !== INDEX.signature) return;
  const isCompressed = index.readUInt32BE(4) === 4;
  let name = "";
  for (let left = index.readUInt32BE(8), start = INDEX.headerBytes; left > 0; left--) {
    let at = start + INDEX.statBytes + hashBytes;
    if (at + 2 > index.length) return;
    at += index.readUInt16BE(at) & INDEX.extendedFlag ? 4 : 2;
    // Version 4 gives how many bytes to drop from the previous name, seven bits at a time, and then the rest.
    let dropped = isCompressed ? -1 : name.length;
    for (let hasMore = isCompressed; hasMore; at++) {
      const byte = index[at] ?? 0;
      dropped = (dropped + 1) * 128 + (byte & 0x7f);
      hasMore = byte >= 0x80;
    }
    const end = index.indexOf(0, at);
    if (end < 0 || dropped > name.length || name.length - dropped + end - at > 4096) return;
    name = name.slice(0, name.length - dropped) + index.toString("latin1", at, end);
    yield name;
    // Otherwise an entry is padded with one to eight NULs.
    start = isCompressed ? end + 1 : end + 8 - ((end - start) % 8);
  }
}
