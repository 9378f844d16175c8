import { EventEmitter, once } from "node:events";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../../../base/async.js";
import { MeshError } from "../../../../base/errors.js";
import { messageFrame } from "../../../../base/frames.js";
import { fileError } from "../../../../platform/file-errors.js";
import type { Caller } from "../../../../rpc/caller.js";
import { read, type Message } from "../../messages.js";
import { meansContents, meansFolder } from "../../names.js";
import { framesOf, LISTING_WINDOW, TransferFrame } from "../../protocol.js";
import { CHUNK_BYTES } from "../content.js";
import type { Transfers } from "../serve.js";
import { MAX_SIGNATURE_BYTES } from "../sync/signature.js";
import type { Replies } from "./source.js";
import type { Thread } from "../threads.js";
import type { Root } from "./walk.js";

/** A transfer that is over by then needs no estimate. */
const MEASURE_AFTER_MS = 600;

/** The source's end of a transfer. It passes the receiver's replies to a `Source`, and sends the frames that it returns. */
export class Sender {
  readonly #events = new EventEmitter();
  readonly #over = new AbortController();
  #replies: Replies | undefined;
  #isAnyWanted = false;

  constructor(
    /** From the caller: the request, and the receiver's replies. */
    private readonly input: Duplex,
    /** To the receiver. Through the caller, it is the same stream. */
    private readonly stream: Duplex,
    private readonly caller: Caller,
    private readonly transfers: Transfers,
  ) {}

  async run(onRequest: () => void): Promise<void> {
    let hasRequest = false;
    return new Promise<void>((resolve, reject) => {
      const listen = async (): Promise<void> => {
        for await (const frames of framesOf(this.input)) {
          for (const [type, payload] of frames) {
            if (hasRequest) this.#onReply(type, payload);
            else this.#send(read("sendRequest", payload)).then(resolve, reject);
            hasRequest = true;
          }
          if (hasRequest) onRequest();
          this.#events.emit("replies");
        }
        throw new MeshError("link_lost", "The receiver has gone.");
      };
      listen().catch(reject);
    }).finally(() => this.#over.abort());
  }

  #onReply(type: number, payload: Buffer): void {
    this.#replies ??= noReplies();
    const { wanted, stored, signatures } = this.#replies;
    if (type === TransferFrame.blocks) signatures.push(payload);
    if (type === TransferFrame.want) wanted.push(...read("want", payload));
    this.#isAnyWanted ||= wanted.length > 0;
    if (type === TransferFrame.stored) {
      const { upTo, failed } = read("stored", payload);
      stored.upTo = Math.max(stored.upTo, upTo);
      stored.failed.push(...failed);
    }
    const isTooLarge =
      type === TransferFrame.blocks && signatures.reduce((sum, { length }) => sum + length, 0) > MAX_SIGNATURE_BYTES;
    if (isTooLarge || Math.max(wanted.length, stored.failed.length, signatures.length) > LISTING_WINDOW)
      throw new MeshError("bad_reply", "The receiver refers to more entries than were listed.");
  }

  async #send(request: Message<"sendRequest">): Promise<void> {
    const { caller, stream } = this;
    const { threads, state } = this.transfers;
    const signal = AbortSignal.any([caller.signal, this.#over.signal]);
    caller.note({ paths: request.paths.slice(0, 20).join(", "), move: request.move });
    caller.authorize({ move: request.move });
    caller.begin({});
    const roots: Root[] = [];
    for (const path of request.paths) {
      signal.throwIfAborted();
      roots.push(await this.#resolve(path, request));
    }
    await threads.use({ id: caller.id, signal, folder: caller.folder }, async (thread) => {
      await thread.call("openSource", [{ request, roots, state, isGuest: caller.isTemporary }]);
      const measuring = new AbortController();
      this.#measure(thread, measuring.signal).catch(ignore);
      await this.#pump(thread, signal).finally(() => measuring.abort());
      const totals = await thread.call("concludeSource", []);
      const isRefused =
        totals.files === 0 && (totals.error === "path_protected" || totals.error === "permission_denied");
      caller.conclude(totals.failures === 0 ? "ok" : isRefused ? "refused" : "failed", { ...totals });
      stream.write(messageFrame(TransferFrame.done));
    });
  }

  /** As cp and mv do: a copy follows a link that is named, unless trees are being copied, and a move never does. A sync always does. */
  async #resolve(typed: string, { recursive, move, sync }: Message<"sendRequest">): Promise<Root> {
    const followLast = sync !== undefined || meansContents(typed) || (!move && (!recursive || meansFolder(typed)));
    try {
      return await this.transfers.paths.resolve(typed, { caller: this.caller, followLast });
    } catch (error) {
      return fileError(error, typed).toJSON();
    }
  }

  async #pump(thread: Thread, signal: AbortSignal): Promise<void> {
    const { stream } = this;
    for (;;) {
      const replies = this.#replies ?? noReplies();
      this.#replies = undefined;
      const { output, state } = await thread.call("step", [replies]);
      signal.throwIfAborted();
      stream.cork();
      for (const { buffer, byteOffset, length } of output) stream.write(Buffer.from(buffer, byteOffset, length));
      stream.uncork();
      if (state === "done") return;
      if (stream.writableLength > 2 * CHUNK_BYTES) await once(stream, "drain", { signal });
      if (state === "waiting" && !this.#replies) await once(this.#events, "replies", { signal });
    }
  }

  async #measure(thread: Thread, signal: AbortSignal): Promise<void> {
    await sleep(MEASURE_AFTER_MS, undefined, { signal });
    // A second walk would only slow a sync that finds nothing to send.
    while (!this.#isAnyWanted) await once(this.#events, "replies", { signal });
    let total: number | undefined;
    while (total === undefined) {
      total = await thread.call("measure", []);
      signal.throwIfAborted();
    }
    if (this.stream.writable) this.stream.write(messageFrame(TransferFrame.total, total));
  }
}

function noReplies(): Replies {
  return { wanted: [], signatures: [], stored: { upTo: 0, failed: [] } };
}
