/** The caller's part in a transfer: it opens both ends, joins them, and opens them again when a link is cut. */
import { randomBytes } from "node:crypto";
import { posix, win32 } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { MeshError, type ErrorDetail } from "../../../base/errors.js";
import { frameHeader, messageFrame } from "../../../base/frames.js";
import { isTransient, RECONNECT_DELAY_MS } from "../../../base/retry.js";
import { plural } from "../../../base/text.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Named } from "../../../rpc/caller.js";
import type { MachineClient } from "../../../rpc/machine-client.js";
import { receive, send, type StartTransfer, type Transfer } from "../api.js";
import { read, type Message } from "../messages.js";
import { meansContents } from "../names.js";
import { framesOf, TransferFrame } from "../protocol.js";
import { watchSources } from "./watch-sources.js";

type Storing = Pick<Message<"receiveRequest">, "overwrite" | "durable">;

export class RunningTransfer {
  readonly id = `transfer-${randomBytes(6).toString("hex")}`;
  readonly ended: Promise<void>;
  readonly #controller = new AbortController();
  readonly #startedAt = performance.now();
  #endedAt: number | undefined;
  #error: MeshError | undefined;
  #progress: Message<"progress"> | undefined;
  /** What earlier attempts achieved. */
  readonly #earlier = { files: 0, bytesSent: 0 };
  readonly #moved = new Set<number>();
  #lostAt: number | undefined;
  #furthest = 0;
  /** The one source is a link, which may by now have the destination's name. */
  #mayHaveMadeLink = false;

  constructor(
    private readonly request: StartTransfer,
    readonly ends: { source: Named; dest: Named },
    private readonly isSourceWindows: boolean,
    private readonly machines: MachineClient,
  ) {
    this.ended = this.#run()
      .catch((error: unknown) => void (this.#error = MeshError.from(error)))
      .finally(() => (this.#endedAt = performance.now()));
  }

  cancel(): Promise<void> {
    if (this.#endedAt === undefined) this.#controller.abort();
    return this.ended;
  }

  describe(): Transfer {
    const {
      files = 0,
      unchanged = 0,
      bytesDone = 0,
      bytesTotal = null,
      bytesSent = 0,
      failures = [],
      failureCount = 0,
    } = this.#progress ?? {};
    const isRunning = this.#endedAt === undefined;
    const isCancelled = this.#error !== undefined && this.#controller.signal.aborted;
    return {
      transferId: this.id,
      status: isRunning ? "running" : isCancelled ? "cancelled" : this.#error ? "failed" : "done",
      isReconnecting: isRunning && this.#lostAt !== undefined,
      destPath: this.#progress?.destPath ?? null,
      files: this.#earlier.files + files,
      unchanged: Math.max(0, unchanged - this.#earlier.files),
      bytesDone,
      bytesTotal: isRunning || this.#error ? bytesTotal : bytesDone,
      bytesSent: this.#earlier.bytesSent + bytesSent,
      durationMs: Math.round((this.#endedAt ?? performance.now()) - this.#startedAt),
      failures: failures.map((failure) => this.#blame(failure).toJSON()),
      failureCount,
      error: isCancelled ? null : (this.#error?.toJSON() ?? null),
    };
  }

  async #run(): Promise<void> {
    const { move = false, overwrite = false } = this.request;
    let result = await this.#pass({ overwrite, durable: move });
    if (result.needsAnotherPass) result = await this.#pass({ overwrite, durable: move });
    if (this.#isDestOld && result.unchanged > 0 && !this.#mayHaveMadeLink) result = await this.#checkSkipped(result);
    const { failures, failureCount } = result;
    const [first] = failures;
    if (failureCount === 0) return;
    if (first && failureCount === 1) throw this.#blame(first);
    throw new MeshError(
      "transfer_failed",
      `${plural(failureCount, "file")} failed. The first: ${first ? this.#blame(first).message : ""}`,
    );
  }

  /** Whether the destination runs version 0.3, or has yet to show that it does not. */
  get #isDestOld(): boolean {
    return this.#progress?.destPath === undefined;
  }

  /**
   * Version 0.3 skips a file by its size and time, except in a move. So it is told to store as for a move: first
   * replacing nothing, which makes it compare, and if that finds a difference, replacing everything.
   */
  async #checkSkipped(copied: Message<"progress">): Promise<Message<"progress">> {
    const { files } = this.#earlier;
    const compared = await this.#pass({ overwrite: false, durable: true });
    const isSame = compared.failureCount <= copied.failureCount;
    const result = !isSame && this.request.overwrite ? await this.#pass({ overwrite: true, durable: true }) : compared;
    this.#earlier.files = files;
    this.#progress = isSame
      ? { ...copied, bytesSent: compared.bytesSent }
      : { ...result, files: result === compared ? copied.files : result.files - files };
    return this.#progress;
  }

  /** Goes through all the sources once, starting again after each cut. */
  async #pass(storing: Storing): Promise<Message<"progress">> {
    for (;;) {
      try {
        return await this.#attempt(storing);
      } catch (error) {
        // A machine that was never reached is simply offline.
        if (
          !isTransient(error) ||
          this.#controller.signal.aborted ||
          (!this.#progress && MeshError.from(error).is("machine_offline"))
        )
          throw error;
        this.#lostAt ??= performance.now();
        if (performance.now() - this.#lostAt < TIMEOUTS.transferRetry) await sleep(RECONNECT_DELAY_MS);
        else
          throw new MeshError("link_lost", MeshError.from(error).message, {
            suggestion: "Run it again: only the rest will be sent.",
          });
      }
    }
  }

  async #attempt(storing: Storing): Promise<Message<"progress">> {
    // Version 0.3 would follow that link, wherever the source has made it lead.
    if (this.#mayHaveMadeLink && this.#isDestOld) {
      throw new MeshError("transfer_failed", "The transfer was cut while a symbolic link was being copied.", {
        suggestion: `Look at ${this.request.destPath} on ${this.ends.dest.name} before you run it again.`,
      });
    }
    const {
      sourcePaths: paths,
      destPath,
      destIsFolder = false,
      move = false,
      recursive = move,
      exclude = [],
    } = this.request;
    const names = paths.map((path) =>
      meansContents(path, this.isSourceWindows) ? null : (this.isSourceWindows ? win32 : posix).basename(path),
    );
    const hashKey = randomBytes(16).toString("hex");
    const sendRequest: Message<"sendRequest"> = { hashKey, paths, recursive, move, exclude, moved: [...this.#moved] };
    const receiveRequest: Message<"receiveRequest"> = {
      transferId: this.id,
      hashKey,
      path: destPath,
      names,
      isFolder: destIsFolder,
      recursive,
      ...storing,
    };
    const { signal } = this.#controller;
    const [sending, receiving] = await Promise.allSettled([
      this.machines.stream(this.ends.source, send, {}, signal, messageFrame(TransferFrame.request, sendRequest)),
      this.machines.stream(this.ends.dest, receive, {}, signal, messageFrame(TransferFrame.request, receiveRequest)),
    ]);
    const close = (): void => [sending, receiving].forEach((end) => end.status === "fulfilled" && end.value.destroy());
    const silence = setTimeout(close, TIMEOUTS.transferSilence);
    try {
      if (sending.status === "rejected") throw sending.reason;
      if (receiving.status === "rejected") throw receiving.reason;
      const sender = sending.value;
      const receiver = receiving.value;
      watchSources(
        sender,
        (kind) => {
          // Version 0.3 takes whatever is listed.
          if (kind === "folder" ? !recursive : kind === "link" && !recursive && !move)
            throw new MeshError("bad_reply", "The sender listed something that was not asked for.");
          if (kind === "link" && paths.length === 1 && !destIsFolder) this.#mayHaveMadeLink = true;
        },
        (error) => receiver.destroy(this.#blame({ ...error.toJSON(), side: "source" })),
      );
      sender.once("close", () => sender.readableEnded || receiver.destroy()).pipe(receiver);
      let isFirstReport = true;
      for await (const frames of framesOf(receiver)) {
        silence.refresh();
        for (const [type, payload] of frames) {
          if (type === TransferFrame.error) throw this.#blame(read("error", payload));
          if (type === TransferFrame.stored && move) {
            for (const root of read("stored", payload).roots ?? []) if (root < paths.length) this.#moved.add(root);
          }
          if (type === TransferFrame.want || type === TransferFrame.stored) {
            if (sender.writableLength > 8 * 1024 * 1024)
              throw new MeshError("bad_reply", "The destination is flooding the source.");
            if (sender.writable) sender.write(Buffer.concat([frameHeader(type, payload.length), payload]));
          }
          if (type !== TransferFrame.progress) continue;
          if (isFirstReport) this.#carryOver();
          isFirstReport = false;
          this.#progress = read("progress", payload);
          // Patience is renewed by getting further, not by merely reconnecting.
          if (this.#progress.bytesDone > this.#furthest || this.#progress.files > 0) this.#lostAt = undefined;
          this.#furthest = Math.max(this.#furthest, this.#progress.bytesDone);
          if (this.#progress.isFinal) return this.#progress;
        }
      }
      throw new MeshError("link_lost", "The link was lost during the transfer.");
    } catch (error) {
      throw error instanceof MeshError ? error : new MeshError("link_lost", "The link was lost during the transfer.");
    } finally {
      clearTimeout(silence);
      close();
    }
  }

  #carryOver(): void {
    this.#earlier.files += this.#progress?.files ?? 0;
    this.#earlier.bytesSent += this.#progress?.bytesSent ?? 0;
  }

  #blame({ side = "dest", ...detail }: ErrorDetail & { side?: "source" | "dest" }): MeshError {
    return MeshError.fromDetail({ ...detail, message: `On ${this.ends[side].name}: ${detail.message}` });
  }
}
