/** A sync that goes on: the source says which paths change, and each pass covers only those. */
import { EventEmitter, once } from "node:events";
import type { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { MeshError } from "../../../base/errors.js";
import { messageFrame } from "../../../base/frames.js";
import { isTransient, RECONNECT_DELAY_MS } from "../../../base/retry.js";
import type { Named } from "../../../rpc/caller.js";
import type { MachineClient } from "../../../rpc/machine-client.js";
import { watchSource, type StartTransfer, type Transfer } from "../api.js";
import { MAX_CHANGED_PATHS, read, type Message, type SyncPlan } from "../messages.js";
import { framesOf, TransferFrame } from "../protocol.js";
import { lineOf, reportUntilEnded } from "./reporting.js";
import type { RunningTransfer } from "./transfer.js";

/** Keeps a file that is written without end from taking up both machines. */
const PAUSE_MS = 100;
const TOP = "";

type End = "source" | "dest";

/** Whether files only changed or went while they were read, as an editor's temporary ones do. */
function isRace({ failures }: Transfer): boolean {
  return failures.length > 0 && failures.every(({ code }) => code === "file_changed" || code === "file_not_found");
}

export class Watch {
  readonly #pending = new Set<string>();
  /** Kept here, since the source's machine may come back from a reboot without them. */
  readonly #mounts = new Set<string>();
  readonly #events = new EventEmitter();
  readonly #lostAt = new Map<End, number>();
  #hasSynced = false;
  /** A pass is wanted. What failed is pending too, but waits for the next change. */
  #isDue = false;
  #isRetry = false;

  constructor(
    private readonly request: StartTransfer,
    private readonly source: Named,
    private readonly machines: MachineClient,
    private readonly startPass: (plan: SyncPlan) => RunningTransfer,
    private readonly client: Writable,
  ) {}

  /** Reports each pass to the client. It ends only by throwing: at `signal`, or at a failure that would not pass. */
  async run(signal: AbortSignal): Promise<void> {
    const over = new AbortController();
    const either = AbortSignal.any([signal, over.signal]);
    await Promise.race([
      this.#repeat("source", () => this.#followSource(either), either),
      this.#repeat("dest", () => this.#syncPending(either), either),
    ]).finally(() => over.abort());
  }

  /** Sits out a lost link, once a first pass has shown that both machines can be reached. */
  async #repeat(end: End, work: () => Promise<void>, signal: AbortSignal): Promise<never> {
    for (;;) {
      try {
        await work();
      } catch (error) {
        const wasNeverReached = !this.#hasSynced && MeshError.from(error).is("machine_offline");
        if (signal.aborted || !isTransient(error) || wasNeverReached) throw error;
        if (this.#lostAt.size === 0) this.client.write(lineOf({ waiting: MeshError.from(error).toJSON() }));
        const lostAt = this.#lostAt.get(end) ?? performance.now();
        this.#lostAt.set(end, lostAt);
        if (performance.now() - lostAt >= (this.request.reconnectSec ?? Infinity) * 1000) throw error;
        await sleep(RECONNECT_DELAY_MS, undefined, { signal });
      }
    }
  }

  /** Each new stream begins by naming the top, so whatever changed meanwhile is covered. */
  async #followSource(signal: AbortSignal): Promise<never> {
    const { sourcePaths: paths, exclude = [], sync } = this.request;
    const request: Message<"sendRequest"> = {
      hashKey: "0".repeat(32),
      paths,
      recursive: true,
      move: false,
      exclude,
      sync,
    };
    const stream = await this.machines.stream(
      this.source,
      watchSource,
      {},
      signal,
      messageFrame(TransferFrame.request, request),
    );
    try {
      for await (const frames of framesOf(stream)) {
        for (const [type, payload] of frames) {
          if (type === TransferFrame.error) throw this.#sourceError(read("error", payload));
          if (type === TransferFrame.changed) this.#onChanged(read("changed", payload));
          this.#lostAt.delete("source");
          this.#isDue = true;
          this.#events.emit("change");
        }
      }
    } catch (error) {
      if (error instanceof MeshError) throw error;
    } finally {
      stream.destroy();
    }
    throw new MeshError("link_lost", `The link to ${this.source.name} was lost.`);
  }

  async #syncPending(signal: AbortSignal): Promise<never> {
    for (;;) {
      if (!this.#isDue && !this.#lostAt.has("dest")) await once(this.#events, "change", { signal });
      this.#isDue = false;
      const only = [...this.#pending];
      this.#pending.clear();
      const pass = this.startPass({ only, mounts: [...this.#mounts] });
      await reportUntilEnded(pass, this.client, signal);
      signal.throwIfAborted();
      const result = pass.describe();
      // What failed stays in every pass, so nothing is deleted until the source has been read whole.
      if (result.error) this.#add(only);
      this.#isRetry = !this.#isRetry && isRace(result);
      this.#isDue ||= this.#isRetry;
      if (this.#isRetry) continue;
      if (result.error && !this.#mayGoOn(result)) throw MeshError.fromDetail(result.error);
      this.#hasSynced = true;
      this.#lostAt.delete("dest");
      if (!this.client.write(lineOf(result))) await once(this.client, "drain", { signal });
      await sleep(PAUSE_MS, undefined, { signal });
    }
  }

  /** The failure of some files does not end a watch. A first pass that achieves nothing does. */
  #mayGoOn({ error, failureCount, files, unchanged }: Transfer): boolean {
    if (failureCount === 0 || (error && isTransient(MeshError.fromDetail(error)))) return false;
    return this.#hasSynced || files + unchanged > 0 || error?.code === "file_changed";
  }

  #onChanged({ paths, mounts }: Message<"changed">): void {
    for (const mount of mounts) if (this.#mounts.size < MAX_CHANGED_PATHS) this.#mounts.add(mount);
    this.#add(paths);
  }

  #add(paths: string[]): void {
    for (const path of paths) this.#pending.add(path);
    if (this.#pending.size <= MAX_CHANGED_PATHS && !this.#pending.has(TOP)) return;
    this.#pending.clear();
    this.#pending.add(TOP);
  }

  #sourceError(failure: Message<"error">): MeshError {
    return MeshError.fromDetail({ ...failure, message: `On ${this.source.name}: ${failure.message}` });
  }
}
