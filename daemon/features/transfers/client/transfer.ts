/** The caller's part in a transfer: it opens the sender and the receiver, and joins them. */
import { randomBytes } from "node:crypto";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { MeshError, type ErrorDetail } from "../../../base/errors.js";
import { frameHeader, messageFrame, readFrames } from "../../../base/frames.js";
import { RECONNECT_SEC } from "../../../base/limits.js";
import { isTransient, RECONNECT_DELAY_MS } from "../../../base/retry.js";
import { plural } from "../../../base/text.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { hasGivenUp, isDetached, streamTimeout } from "../../../net/resume/stream.js";
import { receive, send, type Transfer } from "../api.js";
import { noProgress, read, type Entry, type Message } from "../messages.js";
import { framesOf, TransferFrame } from "../protocol.js";
import { ChangeLog } from "./change-log.js";
import { connectDirectly, type Ends, type EndsDependencies } from "./direct.js";
import { explainNoLane, lacksLane } from "./no-lane.js";
import { isRecursive, requestsFor, type Orders, type Storing } from "./requests.js";

const MAX_SENDER_BACKLOG_BYTES = 8 * 1024 * 1024;

type Progress = Message<"progress">;

export class RunningTransfer {
  readonly id = `transfer-${randomBytes(6).toString("hex")}`;
  readonly ended: Promise<void>;
  readonly changes = new ChangeLog();
  readonly #controller = new AbortController();
  readonly #startedAt = performance.now();
  #endedAt: number | undefined;
  #error: MeshError | undefined;
  #warning: string | undefined;
  #progress: Progress | undefined;
  /** What earlier attempts achieved. */
  readonly #earlier = { files: 0, bytesSent: 0 };
  readonly #moved = new Set<number>();
  #streams: Duplex[] = [];
  #lostAt: number | undefined;
  #furthest = 0;
  #isDirect = false;
  #mayGoDirect = true;
  /** The only source is a symlink, which may already have been created under the destination's name. */
  #mayHaveMadeLink = false;

  constructor(
    private readonly request: Orders,
    readonly ends: Ends,
    private readonly deps: EndsDependencies,
  ) {
    this.ended = this.#run()
      .catch((error: unknown) => {
        this.#error = MeshError.from(error);
      })
      .finally(() => {
        this.#endedAt = performance.now();
        this.#streams = [];
      });
  }

  cancel(): Promise<void> {
    if (this.#endedAt === undefined) this.#controller.abort();
    return this.ended;
  }

  describe(): Transfer {
    const { files, unchanged, bytesDone, bytesTotal, bytesSent, failures, failureCount } =
      this.#progress ?? noProgress();
    const isRunning = this.#endedAt === undefined;
    const isCancelled = this.#error !== undefined && this.#controller.signal.aborted;
    return {
      transferId: this.id,
      status: isRunning ? "running" : isCancelled ? "cancelled" : this.#error ? "failed" : "done",
      isReconnecting: isRunning && (this.#lostAt !== undefined || this.#streams.some(isDetached)),
      isDirect: this.#isDirect,
      destPath: this.#progress?.destPath ?? null,
      files: this.#earlier.files + files,
      unchanged: Math.max(0, unchanged - this.#earlier.files),
      bytesDone,
      bytesTotal: isRunning || this.#error ? bytesTotal : bytesDone,
      bytesSent: this.#earlier.bytesSent + bytesSent,
      durationMs: Math.round((this.#endedAt ?? performance.now()) - this.#startedAt),
      failures: failures.map((failure) => this.#withMachine(failure).toJSON()),
      failureCount,
      error: isCancelled ? null : (this.#error?.toJSON() ?? null),
      warning: this.#warning,
      ...((this.request.sync ?? this.request.listChanges) && this.changes.describe(isRunning)),
    };
  }

  async #run(): Promise<void> {
    const { move = false, sync, overwrite = sync !== undefined } = this.request;
    let result = await this.#pass({ overwrite, durable: move });
    if (result.needsAnotherPass) result = await this.#pass({ overwrite, durable: move });
    if (this.#isDestOld && result.unchanged > 0 && !this.#mayHaveMadeLink) result = await this.#checkSkipped(result);
    const { failures, failureCount } = result;
    const [first] = failures;
    if (failureCount === 0) return;
    if (first && failureCount === 1) throw this.#withMachine(first);
    const firstMessage = first ? this.#withMachine(first).message : "";
    throw new MeshError("transfer_failed", `${plural(failureCount, "file")} failed. The first: ${firstMessage}`);
  }

  /** True for a destination on version 0.3, and for any destination until its first report. */
  get #isDestOld(): boolean {
    return this.#progress?.destPath === undefined;
  }

  /**
   * Version 0.3 skips a file by its size and time, except in a move. So it is asked to store as for a move: first
   * without overwriting, which makes it compare contents, and then, if any differ, with overwriting.
   */
  async #checkSkipped(copied: Progress): Promise<Progress> {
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

  /**
   * Goes through all the sources once. Its streams outlive a link by themselves, so it starts again only for a daemon
   * that restarts, or that cannot resume.
   */
  async #pass(storing: Storing): Promise<Progress> {
    for (;;) {
      const before = this.#furthest;
      try {
        return await this.#attempt(storing);
      } catch (error) {
        // The way between the two ends may be what fails.
        if (this.#isDirect && this.#furthest === before) this.#mayGoDirect = false;
        // A machine that was never reached is reported as offline at once.
        const wasNeverReached = !this.#progress && MeshError.from(error).is("machine_offline");
        if (!isTransient(error) || this.#controller.signal.aborted || wasNeverReached) throw error;
        this.#lostAt ??= performance.now();
        const waitMs = (this.request.reconnectSec ?? RECONNECT_SEC.work) * 1000;
        if (this.#streams.some(hasGivenUp) || performance.now() - this.#lostAt >= waitMs) {
          const suggestion = "Run it again: only the rest will be sent.";
          throw new MeshError("link_lost", MeshError.from(error).message, { suggestion });
        }
        await sleep(RECONNECT_DELAY_MS);
      }
    }
  }

  async #attempt(storing: Storing): Promise<Progress> {
    // Version 0.3 would follow that symlink to wherever the source pointed it.
    if (this.#mayHaveMadeLink && this.#isDestOld) {
      throw new MeshError("transfer_failed", "The transfer was cut while a symbolic link was being copied.", {
        suggestion: `Look at ${this.request.destPath} on ${this.ends.dest.name} before you run it again.`,
      });
    }
    const { machines, directory } = this.deps;
    const [sendRequest, receiveRequest] = requestsFor(this.request, {
      transferId: this.id,
      isSourceWindows: directory.describe(this.ends.source).platform === "win32",
      moved: [...this.#moved],
      storing,
    });
    const ticket = this.#mayGoDirect ? await connectDirectly(this.ends, this.deps) : undefined;
    this.#isDirect = ticket !== undefined;
    const input = { sync: this.request.sync && true, ticket };
    const { signal } = this.#controller;
    const [sending, receiving] = await Promise.allSettled([
      machines.stream(this.ends.source, send, input, signal, messageFrame(TransferFrame.request, sendRequest)),
      machines.stream(this.ends.dest, receive, input, signal, messageFrame(TransferFrame.request, receiveRequest)),
    ]);
    this.#streams = [sending, receiving].flatMap((end) => (end.status === "fulfilled" ? [end.value] : []));
    const close = (): void => this.#streams.forEach((stream) => stream.destroy());
    const onSilence = (): unknown => (this.changes.isWaiting ? silence.refresh() : close());
    const silence: NodeJS.Timeout = streamTimeout(this.#streams, TIMEOUTS.transferSilence, onSilence);
    try {
      if (sending.status === "rejected") throw sending.reason;
      if (receiving.status === "rejected") throw receiving.reason;
      this.#pipeSender(sending.value, receiving.value);
      const result = await this.#followReceiver(sending.value, receiving.value, silence);
      if (result) return result;
    } catch (error) {
      if (error instanceof MeshError) throw error;
    } finally {
      clearTimeout(silence);
      close();
    }
    throw new MeshError("link_lost", "The link was lost during the transfer.");
  }

  /** The listing is checked before the pipe sees it, so the receiver is closed before a bad entry reaches it. */
  #pipeSender(sender: Duplex, receiver: Duplex): void {
    const onFrame = (type: number, payload: Buffer): void => {
      // Only a source's own entry has the key `root`. Most frames have neither that nor an escape that could hide it.
      if (type !== TransferFrame.entries || !(payload.includes('"root"') || payload.includes("\\u"))) return;
      for (const entry of read("entries", payload)) if ("root" in entry && entry.root) this.#checkSource(entry);
    };
    readFrames(sender, onFrame, (error) => {
      receiver.destroy(this.#withMachine({ ...error.toJSON(), side: "source" }));
      sender.destroy();
    });
    sender.pipe(receiver);
    sender.once("close", () => {
      if (!sender.readableEnded) receiver.destroy();
    });
  }

  /** A receiver on version 0.3 accepts whatever is listed, so the caller checks too. */
  #checkSource({ kind }: Entry): void {
    const { sourcePaths, destIsFolder, move = false } = this.request;
    const recursive = isRecursive(this.request);
    if (kind === "folder" ? !recursive : kind === "link" && !recursive && !move)
      throw new MeshError("bad_reply", "The sender listed something that was not asked for.");
    if (kind === "link" && sourcePaths.length === 1 && !destIsFolder) this.#mayHaveMadeLink = true;
  }

  /** Passes the receiver's replies to the sender. Returns its final report, or undefined if the stream ends first. */
  async #followReceiver(sender: Duplex, receiver: Duplex, silence: NodeJS.Timeout): Promise<Progress | undefined> {
    const { move, sourcePaths } = this.request;
    let isFirstReport = true;
    for await (const frames of framesOf(receiver)) {
      silence.refresh();
      for (const [type, payload] of frames) {
        if (type === TransferFrame.error) throw this.#withMachine(read("error", payload));
        if (type === TransferFrame.stored && move) {
          for (const root of read("stored", payload).roots ?? []) if (root < sourcePaths.length) this.#moved.add(root);
        }
        if (type === TransferFrame.want || type === TransferFrame.stored || type === TransferFrame.blocks) {
          if (sender.writableLength > MAX_SENDER_BACKLOG_BYTES)
            throw new MeshError("bad_reply", "The destination is flooding the source.");
          if (sender.writable) sender.write(Buffer.concat([frameHeader(type, payload.length), payload]));
        }
        if (type === TransferFrame.changes) {
          await this.changes.add(read("changes", payload));
          silence.refresh();
        }
        if (type !== TransferFrame.progress) continue;
        if (isFirstReport) {
          this.#earlier.files += this.#progress?.files ?? 0;
          this.#earlier.bytesSent += this.#progress?.bytesSent ?? 0;
        }
        isFirstReport = false;
        this.#progress = read("progress", payload);
        this.#warning ??=
          this.#whySlow(sender, "source", this.#progress) ?? this.#whySlow(receiver, "dest", this.#progress);
        // Only progress restarts the retry time-out. Reconnecting alone does not.
        if (this.#progress.bytesDone > this.#furthest || this.#progress.files > 0) this.#lostAt = undefined;
        this.#furthest = Math.max(this.#furthest, this.#progress.bytesDone);
        if (this.#progress.isFinal) return this.#progress;
      }
    }
    return undefined;
  }

  #whySlow(stream: Duplex, side: "source" | "dest", progress: Progress): string | undefined {
    if (this.#isDirect || !lacksLane(stream, progress, performance.now() - this.#startedAt)) return undefined;
    return explainNoLane(this.deps.directory.describe(this.ends[side]), this.deps.network);
  }

  /** Names the machine on which a failure happened. */
  #withMachine({ side = "dest", ...failure }: ErrorDetail & { side?: "source" | "dest" }): MeshError {
    const machine = this.ends[side].name;
    const details = failure.details && { ...failure.details, machine };
    return MeshError.fromDetail({ ...failure, message: `On ${machine}: ${failure.message}`, details });
  }
}
