import type { ErrorDetail } from "../../../../base/errors.js";
import { fileError } from "../../../../platform/file-errors.js";
import type { Change } from "../../api.js";
import { noProgress } from "../../messages.js";
import { shown } from "../../protocol.js";
import type { Item } from "./ack-window.js";

const MAX_FAILURES_NAMED = 20;

/** The receiver's count of what has arrived and what has failed. */
export class Tally {
  readonly progress = noProgress();
  /** What a copy has written since they were last taken. A sync's mirror has its own. */
  readonly changes: Change[] = [];
  hasSourceFailed = false;

  /** `destPath` is named in a failure that has no path of its own. */
  constructor(
    private readonly destPath: string,
    private readonly listsChanges: boolean,
  ) {}

  written(path: string, isNew = false): void {
    this.progress.files++;
    if (this.listsChanges) this.changes.push({ action: isNew ? "create" : "update", path: shown(path) });
  }

  fail(item: Item, cause: unknown, { mayStop = true } = {}): void {
    const error = fileError(cause, shown(item.path ?? this.destPath));
    item.state = "failed";
    // Every later file would fail too.
    if (error.is("disk_full") && mayStop) throw error;
    this.note("dest", error.toJSON());
  }

  note(side: "source" | "dest", problem: ErrorDetail): void {
    this.progress.failureCount++;
    this.hasSourceFailed ||= side === "source";
    if (this.progress.failureCount <= MAX_FAILURES_NAMED)
      this.progress.failures.push({ side, ...problem, message: problem.message.slice(0, 8000) });
  }
}
