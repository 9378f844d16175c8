/**
 * A large file has one partial, so one transfer writes it at a time. The newest wins, since the older is usually this
 * same transfer on a link that has died unnoticed.
 */
import { once } from "node:events";
import { MessageChannel, type MessagePort } from "node:worker_threads";
import { ignore } from "../../../../base/async.js";
import { MeshError } from "../../../../base/errors.js";
import { shown } from "../../protocol.js";

export type ClaimPort = MessagePort;

interface Writer {
  stop: (reason: MeshError) => void;
  stopped: Promise<void>;
}

/** The main thread's side. */
export class Writers {
  readonly #writers = new Map<string, Writer>();

  /** Serves one transfer's `Claim`. Call `close` once its thread has closed its files. */
  serve(stop: Writer["stop"]): { port: ClaimPort; close: () => void } {
    const { port1: ours, port2: port } = new MessageChannel();
    let held = Promise.resolve(ignore);
    const release = (): unknown => held.then((unlock) => unlock());
    ours.on("message", (path: string | null) => {
      release();
      held = path === null ? Promise.resolve(ignore) : this.#claim(path, stop).finally(() => ours.postMessage(null));
    });
    const close = (): void => {
      release();
      ours.removeAllListeners("message").close();
    };
    return { port, close };
  }

  async #claim(path: string, stop: Writer["stop"]): Promise<() => void> {
    for (let earlier = this.#writers.get(path); earlier; earlier = this.#writers.get(path)) {
      earlier.stop(new MeshError("file_changed", `Another transfer began to write ${shown(path)}.`));
      await earlier.stopped;
    }
    let release = ignore;
    const stopped = new Promise<void>((resolve) => (release = resolve));
    this.#writers.set(path, { stop, stopped });
    return () => {
      this.#writers.delete(path);
      release();
    };
  }
}

/** The side of a transfer's thread, which holds one file at a time. */
export class Claim {
  constructor(private readonly port: ClaimPort) {}

  async take(path: string): Promise<void> {
    this.port.postMessage(path);
    await once(this.port, "message");
  }

  release(): void {
    this.port.postMessage(null);
  }
}
