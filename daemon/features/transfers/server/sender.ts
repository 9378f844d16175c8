import { EventEmitter, once } from "node:events";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { messageFrame } from "../../../base/frames.js";
import { fileError } from "../../../platform/file-errors.js";
import type { Caller } from "../../../rpc/caller.js";
import { read, type Message } from "../messages.js";
import { meansContents, meansFolder } from "../names.js";
import { framesOf, LISTING_WINDOW, TransferFrame } from "../protocol.js";
import { CHUNK_BYTES } from "./content.js";
import type { News } from "./source.js";
import type { Thread } from "./threads.js";
import type { Transfers } from "./transfers.js";
import type { Root } from "./walk.js";

/** A transfer that is over by then needs no estimate. */
const MEASURE_AFTER_MS = 600;

/** The source's end of a transfer. It passes the receiver's words to a `Source`, and that one's frames back. */
export class Sender {
  readonly #events = new EventEmitter();
  readonly #over = new AbortController();
  #news: News | undefined;

  constructor(
    private readonly stream: Duplex,
    private readonly caller: Caller,
    private readonly transfers: Transfers,
  ) {}

  async run(onRequest: () => void): Promise<void> {
    let hasOrders = false;
    return new Promise<void>((resolve, reject) => {
      const listen = async (): Promise<void> => {
        for await (const frames of framesOf(this.stream)) {
          for (const [type, payload] of frames) {
            if (hasOrders) this.#hear(type, payload);
            else this.#send(read("sendRequest", payload)).then(resolve, reject);
            hasOrders = true;
          }
          if (hasOrders) onRequest();
          this.#events.emit("news");
        }
        throw new MeshError("link_lost", "The receiver has gone.");
      };
      listen().catch(reject);
    }).finally(() => this.#over.abort());
  }

  #hear(type: number, payload: Buffer): void {
    const { wanted, stored } = (this.#news ??= noNews());
    if (type === TransferFrame.want) wanted.push(...read("want", payload));
    if (type === TransferFrame.stored) {
      const { upTo, failed } = read("stored", payload);
      stored.upTo = Math.max(stored.upTo, upTo);
      stored.failed.push(...failed);
    }
    if (Math.max(wanted.length, stored.failed.length) > LISTING_WINDOW)
      throw new MeshError("bad_reply", "The receiver speaks of more than was listed.");
  }

  async #send(orders: Message<"sendRequest">): Promise<void> {
    const { caller, stream } = this;
    const { threads, state } = this.transfers;
    const signal = AbortSignal.any([caller.signal, this.#over.signal]);
    caller.authorize({ move: orders.move });
    caller.begin({ paths: orders.paths.slice(0, 20).join(", "), move: orders.move });
    const roots: Root[] = [];
    for (const path of orders.paths) {
      signal.throwIfAborted();
      roots.push(await this.#resolve(path, orders));
    }
    await threads.use({ id: caller.id, signal }, async (thread) => {
      await thread.call("openSource", [{ orders, roots, state }]);
      const measuring = new AbortController();
      this.#measure(thread, measuring.signal).catch(ignore);
      await this.#takeKeyedMutex(thread, signal).finally(() => measuring.abort());
      const tally = await thread.call("concludeSource", []);
      const isRefused = tally.files === 0 && (tally.error === "path_protected" || tally.error === "permission_denied");
      caller.conclude(tally.failures === 0 ? "ok" : isRefused ? "refused" : "failed", { ...tally });
      stream.write(messageFrame(TransferFrame.done));
    });
  }

  /** As cp and mv do: a copy follows a link that is named, unless trees are being copied, and a move never does. */
  async #resolve(typed: string, { recursive, move }: Message<"sendRequest">): Promise<Root> {
    const followLast = meansContents(typed) || (!move && (!recursive || meansFolder(typed)));
    try {
      return await this.transfers.paths.resolve(typed, { caller: this.caller, followLast });
    } catch (error) {
      return fileError(error, typed).toJSON();
    }
  }

  async #takeKeyedMutex(thread: Thread, signal: AbortSignal): Promise<void> {
    const { stream } = this;
    for (;;) {
      const news = this.#news ?? noNews();
      this.#news = undefined;
      const { output, state } = await thread.call("turn", [news]);
      signal.throwIfAborted();
      stream.cork();
      for (const { buffer, byteOffset, length } of output) stream.write(Buffer.from(buffer, byteOffset, length));
      stream.uncork();
      if (state === "done") return;
      if (stream.writableLength > 2 * CHUNK_BYTES) await once(stream, "drain", { signal });
      if (state === "waiting" && !this.#news) await once(this.#events, "news", { signal });
    }
  }

  async #measure(thread: Thread, signal: AbortSignal): Promise<void> {
    await sleep(MEASURE_AFTER_MS, undefined, { signal });
    let total: number | undefined;
    while (total === undefined) {
      total = await thread.call("measure", []);
      signal.throwIfAborted();
    }
    if (this.stream.writable) this.stream.write(messageFrame(TransferFrame.total, total));
  }
}

function noNews(): News {
  return { wanted: [], stored: { upTo: 0, failed: [] } };
}
