/** The frames of an SSH session's stream. Those that a command's stream also has keep its numbers and meanings. */
import { ExecFrame } from "../exec/frames.js";

export const SESSIONS_FEATURE = "ssh-sessions";

export const SessionFrame = {
  ...ExecFrame,
  /** `{ bytes }`: this much more of the other side's data has been passed on. */
  ack: 32,
  signal: 33,
  resize: 34,
  /** The caller reads no more of stdout, so the program's next write to it should fail. */
  closeStdout: 35,
  /** The program has closed stdout and stderr, though it may still run. */
  outputEnd: 36,
  agentOpen: 37,
  agentData: 38,
  agentEnd: 39,
  agentClose: 40,
  /** The caller reads no more output of any kind, and waits only for the exit. */
  hangUp: 41,
} as const;

/** Those of RFC 4254, section 6.10. */
export const SIGNALS = [
  "SIGABRT",
  "SIGALRM",
  "SIGFPE",
  "SIGHUP",
  "SIGILL",
  "SIGINT",
  "SIGKILL",
  "SIGPIPE",
  "SIGQUIT",
  "SIGSEGV",
  "SIGTERM",
  "SIGUSR1",
  "SIGUSR2",
] as const;

/** The largest number of rows or columns that every system takes. */
export const MAX_TERMINAL_SIDE = 32_767;
