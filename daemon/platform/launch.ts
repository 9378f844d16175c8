/** How a program is started, and how it ended. */
import type { Readable, Writable } from "node:stream";
import type { Invocation } from "./shell.js";

export type Env = Record<string, string>;

/** A program, with where and how it runs. */
export interface Launch extends Invocation {
  cwd: string;
  env: Env;
  /** It runs as root by sudo, so ending it takes sudo too. */
  isSudo?: boolean;
}

export interface Ending {
  /** 128+n for signal n, as a shell would say. */
  exitCode: number | null;
  /** `SIGTERM`, or `SIG34` for one that has no name. */
  signal: string | null;
}

export interface Launched {
  pid: number;
  isSudo: boolean | undefined;
  stdin: Writable;
  stdout: Readable;
  /** Carries nothing, or is absent, when merged into stdout. On Windows the caller has to merge. */
  stderr: Readable | undefined;
  ended: Promise<Ending>;
}
