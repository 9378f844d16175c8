/** What a terminal's folder holds, and how its host is asked things. Hosts outlive upgrades, so these may only grow. */
import type { Launch } from "../../../platform/launch.js";
import type { ProcessId } from "../../../platform/processes.js";
import type { Terminal, TerminalSize } from "../api.js";

export const TerminalFile = {
  /** `TerminalRecord`, by the daemon. */
  record: "terminal.json",
  /** The program's `ProcessId`. */
  process: "process.json",
  size: "size.json",
  /** `Remains`, and then `TerminalEnd`, by the host at the exit. */
  remains: "remains.json",
  end: "end.json",
} as const;

export interface TerminalRecord extends Pick<Terminal, "title" | "kind" | "cwd"> {
  owner: string;
  ownerName: string;
  createdAt: number;
  /** Unknown when the record is damaged. */
  host?: ProcessId;
  /** A socket in the folder, or on Windows a named pipe. */
  socket: string;
}

export interface TerminalEnd {
  exitCode: number;
  endedAt: number;
}

export interface Remains {
  start: number;
  /** In base64. */
  output: string;
  screen: string;
}

export interface HostOrders {
  socket: string;
  size: TerminalSize;
  /** Absent when a finished terminal is to be served from its remains. */
  launch?: Launch;
  awaitViewer?: boolean;
}

/** Beside a viewer's frames, a host takes one of these a connection, and answers with `reply` or an error. */
export const SupervisorFrame = { read: 32, write: 33, resize: 34, reply: 35 } as const;

/** Between the hang-up and the kill. */
export const CLOSE_GRACE_MS = 1000;
