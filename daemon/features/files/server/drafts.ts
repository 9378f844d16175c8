/** Names the temporary files of writes. Each is recorded in the state folder, so the next start removes what a crash left. */
import { randomBytes } from "node:crypto";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { ignore } from "../../../base/async.js";
import { onPath } from "../../../platform/real-path.js";
import { subfolder } from "../../../state/folder.js";
import { attempt } from "../../../state/notes.js";

const PREFIX = ".mesh-write-";

export interface Draft {
  path: string;
  /** Call once the draft has been renamed or removed. */
  forget: () => unknown;
}

export class Drafts {
  constructor(private readonly home: string) {
    attempt(() => {
      for (const id of readdirSync(this.#notes())) this.#removeLeftover(id).catch(ignore);
    });
  }

  /** Not named after the file, whose own name may already be as long as a name can be. */
  nameIn(folder: string): Draft {
    const id = randomBytes(8).toString("hex");
    // A full disk under the state folder must not stop a write to another disk.
    attempt(() => writeFileSync(join(this.#notes(), id), folder, { mode: 0o600 }));
    const forget = (): unknown => attempt(() => rmSync(join(this.#notes(), id), { force: true }));
    return { path: join(folder, PREFIX + id), forget };
  }

  nameInStateFolder(): Draft {
    return this.nameIn(this.home);
  }

  /**
   * Not waited for, since the folder may be on a network disk that has hung. The name is random, so a link that a guest
   * has put in the folder's place leads to nothing by that name.
   */
  async #removeLeftover(id: string): Promise<void> {
    const note = join(this.#notes(), id);
    await onPath(await readFile(note, "utf8"), (folder) => rm(join(folder, PREFIX + id), { force: true }));
    await rm(note);
  }

  #notes(): string {
    return subfolder(this.home, "drafts");
  }
}
