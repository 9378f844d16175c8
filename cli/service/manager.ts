/** What each system's service manager has in common. */
import { spawnSync } from "node:child_process";
import { MeshError } from "../../daemon/base/errors.js";

/** How the daemon is to be started. */
export interface Launch {
  words: string[];
  env: Record<string, string>;
}

export interface Manager {
  /** Where the definition is kept. */
  file: string;
  /** Where to look when it does not start. */
  logs: string;
  render(launch: Launch): string | Buffer;
  /** A stored definition with other words to run, or undefined if it is for another state folder. */
  withWords?(definition: string, home: string, words: string[]): string | undefined;
  /** Why the manager cannot be reached, and what is left to do; undefined when it can. */
  obstacle(): string | undefined;
  isEnabled(): boolean;
  isRunning(): boolean;
  enable(): void;
  /** Starts it from the current definition, whether or not it ran. */
  restart(): void | Promise<void>;
  /** Stops it, and keeps it from starting again. */
  disable(): void | Promise<void>;
  /** Runs once the definition has changed. */
  reload?(): void;
  /** Runs once the definition is gone. */
  forget?(): void;
  /** Asks that it run with no one logged in, and says whether it will. */
  linger?(): boolean;
  advice?(): string | undefined;
}

export type Run = (program: string, ...args: string[]) => { ok: boolean; said: string };

export const runProgram: Run = (program, ...args) => {
  const { status, stdout, stderr, error } = spawnSync(program, args, {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "pipe"],
    timeout: 30_000,
    windowsHide: true,
  });
  return { ok: status === 0, said: (error?.message ?? (status === 0 ? stdout : stderr || stdout)).trim() };
};

export function must(run: Run, program: string, ...args: string[]): void {
  const { ok, said } = run(program, ...args);
  if (!ok) throw new MeshError("service_failed", `${program} ${args.join(" ")} failed: ${said || "it gave no reason"}`);
}

export function escapeXml(text: string): string {
  return text.replace(/[&<>"\r]/g, (char) => `&#${char.charCodeAt(0)};`);
}
