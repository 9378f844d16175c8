/** Runs ripgrep, and reads its output a record at a time. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { ignore } from "../../../../base/async.js";
import { MeshError, messageOf } from "../../../../base/errors.js";

const MAX_ERROR_CHARS = 1000;
/** It exits with 1 when nothing matches, and with this after any error, even one unreadable file. */
const ERROR_EXIT = 2;

export class Ripgrep {
  /** What it last complained of, if it did. */
  complaint: string | undefined;

  constructor(private readonly signal: AbortSignal) {}

  /**
   * Yields the output as Latin-1, which keeps every byte, in pieces that end with `terminator`. The program is ended
   * when the caller stops reading.
   */
  async *run(args: string[], terminator: string, cwd?: string): AsyncGenerator<string> {
    const { signal } = this;
    const program = await programPath();
    signal.throwIfAborted();
    const child = spawn(program, ["--no-config", "--no-messages", ...args], { cwd, windowsHide: true });
    const closed = once(child, "close", { signal }) as Promise<[number | null, string | null]>;
    // A program that is stuck on a dead mount never closes its output.
    closed.catch(() => child.stdout.destroy());
    let errors = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => (errors = (errors + text).slice(0, MAX_ERROR_CHARS)));
    try {
      let rest = "";
      for await (const chunk of child.stdout.setEncoding("latin1") as AsyncIterable<string>) {
        const end = chunk.lastIndexOf(terminator) + 1;
        if (end > 0) yield rest + chunk.slice(0, end);
        rest = (end > 0 ? "" : rest) + chunk.slice(end);
      }
      const [code, killedBy] = await closed;
      if (code === null) throw new MeshError("io_failed", `The search was ended by ${killedBy}.`);
      if (code === ERROR_EXIT) this.complaint = errors.trim();
    } catch (error) {
      signal.throwIfAborted();
      if (child.pid === undefined) await closed;
      throw error;
    } finally {
      child.on("error", ignore).kill("SIGKILL");
    }
  }
}

async function programPath(): Promise<string> {
  try {
    return (await import("@vscode/ripgrep")).rgPath;
  } catch (error) {
    throw new MeshError("search_unavailable", `That machine lacks mesh's copy of ripgrep. ${messageOf(error)}`);
  }
}
