import { dirname } from "node:path";
import { protectedPath } from "../../../platform/paths.js";
import { raw, shown } from "../protocol.js";
import { isTopFolder, lstatSync, realpathSync } from "./disk.js";

export interface FolderId {
  dev: bigint;
  ino: bigint;
}

/** Keeps a transfer out of the state folder. It checks the path's raw bytes, which need not be valid text. */
export class StateGuard {
  /** The last folder that passed, since sources often share one. */
  #lastCleared: string | undefined;

  constructor(private readonly state: FolderId) {}

  isStateFolder(path: string): boolean {
    const stat = lstatSync(raw(path), { bigint: true, throwIfNoEntry: false });
    return stat?.ino === this.state.ino && stat.dev === this.state.dev;
  }

  /** Throws when `path` is the state folder or lies in it. A link at its end is not followed. */
  requireOutside(path: string): void {
    if (this.isStateFolder(path)) throw protectedPath(shown(path));
    if (dirname(path) === this.#lastCleared || isTopFolder(raw(path))) return;
    for (let folder = realpathSync(raw(dirname(path)), "latin1"); ; folder = dirname(folder)) {
      if (this.isStateFolder(folder)) throw protectedPath(shown(path));
      if (dirname(folder) === folder) break;
    }
    this.#lastCleared = dirname(path);
  }
}
