/** Keeps the output of terminals that agents and guests open, since the audit trail never has what they type. */
import { MeshError, orUndefined } from "../../../base/errors.js";
import type { Caller, Named } from "../../../rpc/caller.js";
import { attempt } from "../../../state/notes.js";
import { KeptLogs, type LogEnd, type Retention } from "../../../state/output-log/kept-logs.js";
import type { StoredLog } from "../../../state/output-log/page.js";
import { LogWriter } from "../../../state/output-log/segments.js";
import type { TerminalRecorder } from "../transcripts.js";
import { MAX_TRANSCRIPT_BYTES, newTerminalId } from "./folder.js";
import type { StoredTerminal } from "./terminal.js";

export const TRANSCRIPTS: Retention = { keepMs: 7 * 86_400_000, maxBytes: 512 * 1024 * 1024, maxCount: 2000 };

export class Transcripts implements TerminalRecorder {
  readonly #logs: KeptLogs;
  /** Those of terminals that have no folder: SSH's, and those that are still being opened. */
  readonly #held = new Set<string>();

  constructor(
    home: string,
    private readonly self: Named,
    terminalOf: (id: string) => StoredTerminal | undefined,
  ) {
    const endOf = (id: string): LogEnd | undefined => {
      const terminal = terminalOf(id);
      const status = terminal?.status ?? "cancelled";
      if (this.#held.has(id) || status === "running") return undefined;
      return { status, exitCode: terminal?.end?.exitCode ?? null };
    };
    this.#logs = new KeptLogs(home, "transcripts", TRANSCRIPTS, endOf);
  }

  /** `open` gets the folder for its supervisor to write in. */
  async during(id: string, caller: Caller, cols: number, open: (folder?: string) => Promise<void>): Promise<void> {
    try {
      await open(this.#create(id, caller, cols));
      this.mention(id, caller);
    } catch (error) {
      this.#logs.remove(id);
      throw error;
    } finally {
      this.#held.delete(id);
    }
  }

  record(caller: Caller, cols: number): ReturnType<TerminalRecorder["record"]> {
    const id = newTerminalId(this.self.id);
    const folder = this.#create(id, caller, cols);
    if (!folder) return undefined;
    this.mention(id, caller);
    const writer = new LogWriter(folder, MAX_TRANSCRIPT_BYTES);
    return {
      write: (bytes) => writer.write(bytes),
      finish: (exitCode) => {
        writer.close();
        this.#held.delete(id);
        attempt(() => this.#logs.finish(id, { status: exitCode === null ? "cancelled" : "exited", exitCode }));
      },
    };
  }

  /** Says in the caller's audit entry how to read the transcript, if there is one. */
  mention(id: string, caller: Caller): void {
    if (orUndefined(() => this.#logs.open(id))) caller.note({ transcript: `mesh terminal log ${id}` });
  }

  find(id: string): StoredLog {
    const log = this.#logs.open(id);
    if (log) return log;
    throw new MeshError("not_found", `${this.self.name} has no transcript of the terminal ${id}.`, {
      suggestion: "Only terminals that an agent or a guest opened have one, for a week. mesh audit lists them.",
    });
  }

  /** Also notes which terminals have ended. */
  forgetOld(): void {
    this.#logs.forgetOld();
  }

  #create(id: string, { owner }: Caller, cols: number): string | undefined {
    const folder = orUndefined(() => this.#logs.create(id, { owner, cols: Math.min(Math.max(cols, 2), 1000) }));
    if (folder) this.#held.add(id);
    return folder;
  }
}
