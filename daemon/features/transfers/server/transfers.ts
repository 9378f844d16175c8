import { statSync } from "node:fs";
import { ignore } from "../../../base/async.js";
import type { Paths } from "../../../platform/paths.js";
import { subfolder } from "../../../state/folder.js";
import { Partials } from "./partials.js";
import type { FolderId } from "./state-guard.js";
import { Threads } from "./threads.js";
import { Writers } from "./writers.js";

/** What the ends of all transfers on this machine share. */
export class Transfers {
  readonly threads = new Threads();
  readonly writers = new Writers();
  readonly partialsFolder: string;
  readonly state: FolderId;
  #isTidying = false;

  constructor(
    home: string,
    readonly paths: Paths,
  ) {
    const { dev, ino } = statSync(home, { bigint: true });
    this.state = { dev, ino };
    this.partialsFolder = subfolder(home, "partials");
  }

  /** In the background, and one at a time, since a partial file may be on a mount that never answers. */
  forgetOld(): void {
    if (this.#isTidying) return;
    this.#isTidying = true;
    void new Partials(this.partialsFolder)
      .forgetOld()
      .catch(ignore)
      .finally(() => (this.#isTidying = false));
  }
}
