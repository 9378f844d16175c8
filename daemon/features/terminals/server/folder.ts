/** A terminal's files, and the requests that its supervisor takes. Supervisors outlive upgrades, so these may only grow. */
import type { Launch } from "../../../platform/launch.js";
import type { ProcessId } from "../../../platform/processes.js";
import type { Terminal, TerminalSize } from "../api.js";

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
}

/** Apart from a viewer's frames, a supervisor takes one of these per connection, and answers with `reply` or an error. */
export const SupervisorFrame = { read: 32, write: 33, resize: 34, reply: 35 } as const;

/** Between SIGHUP and SIGKILL. */
export const CLOSE_GRACE_MS = 1000;
