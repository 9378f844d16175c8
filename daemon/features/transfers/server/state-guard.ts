import { lstatSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { protectedPath } from "../../../platform/paths.js";
import { raw, shown } from "../protocol.js";

export interface FolderId {
  dev: bigint;
  ino: bigint;
}

/** Keeps a transfer out of the state folder. It looks at the very bytes that are opened, which text cannot always spell. */
export class StateGuard {
  /** Sources often lie side by side. */
  #lastCleared: string | undefined;

  constructor(private readonly state: FolderId) {}

  isStateFolder(path: string): boolean {
    const stat = lstatSync(raw(path), { bigint: true, throwIfNoEntry: false });
    return stat?.ino === this.state.ino && stat.dev === this.state.dev;
  }

  /** Throws when `path` is the state folder or lies in it. A link at its end is not followed. */
  requireOutside(path: string): void {
    if (this.isStateFolder(path)) throw protectedPath(shown(path));
    if (dirname(path) === this.#lastCleared) return;
    for (let folder = realpathSync.native(raw(dirname(path)), "latin1"); ; folder = dirname(folder)) {
      if (this.isStateFolder(folder)) throw protectedPath(shown(path));
      if (dirname(folder) === folder) break;
    }
    this.#lastCleared = dirname(path);
  }
}
