/** Runs ripgrep, and reads its output a record at a time. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { addAbortSignal, type Readable } from "node:stream";
import { Worker } from "node:worker_threads";
import { ignore } from "../../../../base/async.js";
import { errnoOf, MeshError, messageOf } from "../../../../base/errors.js";
import type { ConfinedRun } from "./confined-thread.js";

type Exit = [code: number | null, signal: string | null];

interface Child {
  stdout: Readable;
  stderr: Readable;
  closed: Promise<Exit>;
  kill(): void;
}

const MAX_ERROR_CHARS = 1000;
/** It exits with 1 when nothing matches, and with this after any error, even one unreadable file. */
const ERROR_EXIT = 2;

export class Ripgrep {
  /** What it last complained of, if it did. */
  complaint: string | undefined;

  /** `folder` is the only one that a confined guest may read. */
  constructor(
    private readonly signal: AbortSignal,
    private readonly folder: string | undefined,
  ) {}

  /**
   * Yields the output as Latin-1, which keeps every byte, in pieces that end with `terminator`. The program is ended
   * when the caller stops reading.
   */
  async *run(args: string[], terminator: string, cwd?: string): AsyncGenerator<string> {
    const { signal } = this;
    const program = await programPath();
    signal.throwIfAborted();
    const run = { program, args: ["--no-config", "--no-messages", ...args], cwd };
    const { folder } = this;
    const child =
      folder === undefined || process.platform !== "linux"
        ? start(run, signal)
        : startConfined({ ...run, folder }, signal);
    const { closed } = child;
    closed.catch(() => child.stdout.destroy());
    // A program that is stuck on a dead mount never closes its output.
    addAbortSignal(signal, child.stdout).on("error", ignore);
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
      // Why it could not start says more than that its output broke off.
      if (child.stdout.destroyed) await closed;
      throw error;
    } finally {
      child.kill();
    }
  }
}

function start({ program, args, cwd }: Omit<ConfinedRun, "folder">, signal: AbortSignal): Child {
  const child = spawn(program, args, { cwd, windowsHide: true }).on("error", ignore);
  const closed = once(child, "close", { signal }) as Promise<Exit>;
  return { stdout: child.stdout, stderr: child.stderr, closed, kill: () => child.kill("SIGKILL") };
}

/** ripgrep opens files by their paths, so only the kernel can keep it from a link that is swapped in. */
function startConfined(run: ConfinedRun, signal: AbortSignal): Child {
  const options = { workerData: run, stdout: true, stderr: true };
  const worker = new Worker(new URL("confined-thread.js", import.meta.url), options).on("error", ignore);
  const closed = once(worker, "message", { signal }).then(
    ([exit]) => exit as Exit,
    (error: unknown) => {
      if (errnoOf(error) === "ENOENT") throw error;
      throw new MeshError(
        "search_unavailable",
        `A search cannot be kept inside the shared folder: ${messageOf(error)}.`,
        {
          suggestion:
            "That takes Linux 5.13 or later with Landlock, and mesh's optional packages. List and read instead.",
        },
      );
    },
  );
  return { stdout: worker.stdout, stderr: worker.stderr, closed, kill: () => worker.postMessage("kill") };
}

async function programPath(): Promise<string> {
  try {
    return (await import("@vscode/ripgrep")).rgPath;
  } catch (error) {
    throw new MeshError("search_unavailable", `That machine lacks mesh's copy of ripgrep. ${messageOf(error)}`);
  }
}
