/** How far the last upgrade got. The machine that sent it reads this file, since no stream outlives the daemon. */
import { join } from "node:path";
import { readNote } from "../../daemon/state/notes.js";
import { replaceJson } from "../../daemon/state/replace.js";
import { PROGRESS_FILE, type Progress } from "./protocol.js";

export type { Progress };

export function readProgress(home: string): Progress | undefined {
  return readNote<Progress>(join(home, PROGRESS_FILE));
}

export function writeProgress(home: string, progress: Progress): void {
  replaceJson(join(home, PROGRESS_FILE), progress, { durable: false });
}
