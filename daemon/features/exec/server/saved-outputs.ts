/** Keeps the whole output of a command whose caller gets only its two ends. */
import { randomBytes } from "node:crypto";
import { MeshError } from "../../../base/errors.js";
import { attempt } from "../../../state/notes.js";
import { KeptLogs, type LogEnd, type Retention } from "../../../state/output-log/kept-logs.js";
import type { StoredLog } from "../../../state/output-log/page.js";
import { LogWriter } from "../../../state/output-log/segments.js";

const MIB = 1024 * 1024;
export const SAVED_OUTPUTS: Retention = { keepMs: 3_600_000, maxBytes: 512 * MIB, maxCount: 500 };
const MAX_OUTPUT_BYTES = 64 * MIB;
const MAX_BEING_WRITTEN = 64;
/** Output is held in memory until it is long enough to be cut, or this long. */
const MAX_HELD_BYTES = MIB;

export class SavedOutputs {
  readonly #logs: KeptLogs;
  readonly #writers = new Map<string, LogWriter>();

  constructor(home: string) {
    const endOf = (id: string): LogEnd | undefined =>
      this.#writers.has(id) ? undefined : { status: "unknown", exitCode: null };
    this.#logs = new KeptLogs(home, "outputs", SAVED_OUTPUTS, endOf);
  }

  /** `onSaved` gets the id once there are more than `maxBytes`. A command that prints less never touches the disk. */
  record(owner: string, maxBytes: number, onSaved: (outputId: string) => void): Recording {
    const outputId = `out-${randomBytes(6).toString("hex")}`;
    let held: Buffer[] | undefined = [];
    let heldBytes = 0;
    return {
      add: (bytes) => {
        if (!held) return this.#writers.get(outputId)?.write(bytes);
        held.push(bytes);
        heldBytes += bytes.length;
        if (heldBytes <= Math.min(maxBytes, MAX_HELD_BYTES)) return;
        if (this.#start(outputId, owner, Buffer.concat(held))) onSaved(outputId);
        held = undefined;
      },
      finish: (end) => this.#finish(outputId, end),
    };
  }

  /** Not even a member reads another caller's output. */
  find(outputId: string, owner: string): StoredLog {
    const log = this.#logs.open(outputId);
    if (log?.owner === owner) return log;
    const rule = "One is kept for an hour, for the machine that ran the command.";
    throw new MeshError("not_found", `There is no output ${outputId} on that machine. ${rule}`, {
      suggestion: "Run the command again if that is safe, or as a job, whose log is kept for a week.",
    });
  }

  forgetOld(): void {
    this.#logs.forgetOld();
  }

  /** The command goes on even when its output cannot be saved, as on a full disk. */
  #start(outputId: string, owner: string, first: Buffer): boolean {
    if (this.#writers.size >= MAX_BEING_WRITTEN) return false;
    return attempt(() => {
      const writer = new LogWriter(this.#logs.create(outputId, { owner }), MAX_OUTPUT_BYTES);
      this.#writers.set(outputId, writer);
      writer.write(first);
    });
  }

  #finish(outputId: string, end: LogEnd): void {
    const writer = this.#writers.get(outputId);
    if (!writer) return;
    writer.close();
    this.#writers.delete(outputId);
    attempt(() => this.#logs.finish(outputId, { ...end, logBytes: writer.total }));
    // Housekeeping comes only once an hour.
    setTimeout(() => attempt(() => this.#logs.remove(outputId)), SAVED_OUTPUTS.keepMs).unref();
  }
}

export interface Recording {
  add(bytes: Buffer): void;
  finish(end: LogEnd): void;
}
