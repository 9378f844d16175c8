import type { Caller } from "../../rpc/caller.js";

/** For a terminal that the daemon holds itself, with no supervisor. */
export interface TerminalRecorder {
  /** Also adds to the caller's audit entry. Undefined when the disk will not take a transcript. */
  record(
    caller: Caller,
    cols: number,
  ): { write(bytes: Buffer): void; finish(exitCode: number | null): void } | undefined;
}
