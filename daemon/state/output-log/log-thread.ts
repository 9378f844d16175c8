/** One thread reads logs for every caller. It starts at first use, and ends when idle, since it takes about 10 MB. */
import { Worker } from "node:worker_threads";
import { MeshError, messageOf } from "../../base/errors.js";
import type { Answer, Calls } from "./thread.js";

const IDLE_MS = 10_000;

let worker: Worker | undefined;
let idleTimer: NodeJS.Timeout | undefined;
let lastId = 0;
const waiting = new Map<number, (answer: Answer) => void>();

export async function inLogThread<Name extends keyof Calls>(
  name: Name,
  ...args: Parameters<Calls[Name]>
): Promise<Awaited<ReturnType<Calls[Name]>>> {
  clearTimeout(idleTimer);
  const id = ++lastId;
  (worker ??= start()).postMessage({ id, name, args });
  const answer = await new Promise<Answer>((resolve) => waiting.set(id, resolve));
  waiting.delete(id);
  clearTimeout(idleTimer);
  if (waiting.size === 0) idleTimer = setTimeout(stop, IDLE_MS).unref();
  if ("error" in answer) throw MeshError.fromDetail(answer.error);
  return answer.value as Awaited<ReturnType<Calls[Name]>>;
}

function start(): Worker {
  const started = new Worker(new URL("thread.js", import.meta.url));
  started.on("message", (answer: Answer) => waiting.get(answer.id)?.(answer));
  started.on("error", (cause) => {
    worker = undefined;
    const error = new MeshError("io_failed", `The thread that reads logs failed: ${messageOf(cause)}.`).toJSON();
    for (const [id, settle] of waiting) settle({ id, error });
  });
  started.unref();
  return started;
}

function stop(): void {
  void worker?.terminate();
  worker = undefined;
}
