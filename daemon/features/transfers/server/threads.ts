/**
 * Each end of a transfer does its work on the disk in a thread of its own. There it can use synchronous calls, which
 * for small files are several times faster, and a mount that never answers holds up nothing else.
 */
import { Worker, type TransferListItem } from "node:worker_threads";
import { ignore, onAbort } from "../../../base/async.js";
import { MeshError, messageOf } from "../../../base/errors.js";
import { counters, shared } from "./shared.js";
import type { Answer, Calls } from "./thread.js";

/** A thread takes about 10 MB, and one that is stuck counts until its mount answers. */
const MAX_THREADS = 128;
const MAX_THREADS_A_CALLER = 64;
/** Starting one takes longer than a small copy does, so two are kept for a while. */
const SPARE = { threads: 2, ms: 10_000 };

export class Thread {
  readonly #stop = counters();
  readonly #waiting: ((answer: Answer) => void)[] = [];
  readonly #worker = new Worker(new URL("thread.cjs", import.meta.url), {
    workerData: { ...shared, stop: this.#stop },
  });
  #death: Answer | undefined;

  constructor() {
    this.#worker.on("message", (answer: Answer) => this.#waiting.shift()?.(answer));
    this.#worker.on("error", (error) => {
      const death = {
        error: new MeshError("io_failed", `The transfer's thread failed: ${messageOf(error)}.`).toJSON(),
      };
      this.#death = death;
      for (const settle of this.#waiting.splice(0)) settle(death);
    });
  }

  /** What is `handedOver` is moved to the thread, not copied. */
  async call<Name extends keyof Calls>(
    name: Name,
    args: Parameters<Calls[Name]>,
    handedOver: TransferListItem[] = [],
  ): Promise<Awaited<ReturnType<Calls[Name]>>> {
    this.#worker.postMessage({ name, args }, handedOver);
    const answer = this.#death ?? (await new Promise<Answer>((resolve) => this.#waiting.push(resolve)));
    if ("error" in answer) throw MeshError.fromDetail(answer.error);
    return answer.value as Awaited<ReturnType<Calls[Name]>>;
  }

  /** A busy thread is listed among the process's active resources, so that the daemon's exit knows not to wait for it. */
  setActive(isActive: boolean): void {
    if (isActive) this.#worker.ref();
    else this.#worker.unref();
  }

  /** Makes the work in progress fail at its next step. */
  interrupt(): void {
    Atomics.store(this.#stop, 0, 1);
  }

  /** Resolves once it has closed its files, and is ready for another transfer. */
  async reset(): Promise<void> {
    this.interrupt();
    await this.call("close", []);
    Atomics.store(this.#stop, 0, 0);
  }

  end(): void {
    this.#worker.terminate().catch(ignore);
  }
}

export class Threads {
  readonly #spare = new Map<Thread, NodeJS.Timeout>();
  /** With the id of the caller that each works for. */
  readonly #busy = new Map<Thread, string>();

  /** Lends `work` a thread, which it must not call afterwards. `onFree` runs once the thread has closed its files. */
  async use(
    { id, signal, folder }: { id: string; signal: AbortSignal; folder: string | undefined },
    work: (thread: Thread) => Promise<void>,
    onFree = ignore,
  ): Promise<void> {
    let thread: Thread;
    try {
      signal.throwIfAborted();
      thread = this.#take(id);
    } catch (error) {
      onFree();
      throw error;
    }
    const withdraw = onAbort(signal, () => thread.interrupt());
    try {
      await thread.call("confineTo", [folder]);
      await work(thread);
    } finally {
      withdraw();
      void this.#release(thread).finally(onFree);
    }
  }

  #take(callerId: string): Thread {
    const own = [...this.#busy.values()].filter((id) => id === callerId).length;
    if (own >= MAX_THREADS_A_CALLER || this.#busy.size >= MAX_THREADS) {
      const message = "Too many transfers are running here, or are stuck on a disk that does not answer.";
      const suggestion = "Wait for some to end, and check this machine's network mounts.";
      throw new MeshError("cap_reached", message, { suggestion });
    }
    const [thread = new Thread()] = this.#spare.keys();
    clearTimeout(this.#spare.get(thread));
    this.#spare.delete(thread);
    this.#busy.set(thread, callerId);
    thread.setActive(true);
    return thread;
  }

  async #release(thread: Thread): Promise<void> {
    const isHealthy = await thread.reset().then(
      () => true,
      () => false,
    );
    this.#busy.delete(thread);
    thread.setActive(false);
    const end = (): void => {
      this.#spare.delete(thread);
      thread.end();
    };
    if (isHealthy && this.#spare.size < SPARE.threads) this.#spare.set(thread, setTimeout(end, SPARE.ms).unref());
    else end();
  }
}
