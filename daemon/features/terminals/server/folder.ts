/** A terminal's files, and the requests that its supervisor takes. Supervisors outlive upgrades, so these may only grow. */
import { randomBytes } from "node:crypto";
import type { Launch } from "../../../platform/launch.js";
import type { ProcessId } from "../../../platform/processes.js";
import type { ReadTerminal, Terminal, TerminalSize } from "../api.js";

export const TerminalFile = {
  /** `TerminalRecord`, by the daemon. */
  record: "terminal.json",
  /** The program's `ProcessId`. */
  process: "process.json",
  size: "size.json",
  /** `FinalOutput`, and then `TerminalEnd`, by the supervisor at the exit. */
  finalOutput: "remains.json",
  end: "end.json",
} as const;

export interface TerminalRecord extends Pick<Terminal, "name" | "title" | "kind" | "cwd"> {
  /** Opened by a guest. Its name counts only for that guest, or it could lure the owner into its shell. */
  isGuest?: boolean;
  owner: string;
  ownerName: string;
  createdAt: number;
  /** The supervisor. Unknown when the record is damaged. */
  host?: ProcessId;
  /** A socket in the folder, or on Windows a named pipe. */
  socket: string;
}

export interface TerminalEnd {
  exitCode: number;
  endedAt: number;
}

export interface FinalOutput {
  start: number;
  /** In base64. */
  output: string;
  screen: string;
}

export interface TerminalRequest {
  socket: string;
  size: TerminalSize;
  /** Absent when a finished terminal is to be served from its stored output. */
  launch?: Launch;
  awaitViewer?: boolean;
  /** The folder to keep its output in. */
  transcript?: string;
}

/** With `skipEcho`, the pattern does not match the echo of the write that ended at `after`. */
export type SupervisorRead = ReadTerminal & { skipEcho?: boolean };

/** Apart from a viewer's frames, a supervisor takes one of these per connection, and answers with `reply` or an error. */
export const SupervisorFrame = { read: 32, write: 33, resize: 34, reply: 35 } as const;

/** Between SIGHUP and SIGKILL. */
export const CLOSE_GRACE_MS = 1000;

export const MAX_TRANSCRIPT_BYTES = 16 * 1024 * 1024;

export function newTerminalId(machineId: string): string {
  return `${machineId.slice(0, 12)}-${randomBytes(5).toString("hex")}`;
}
