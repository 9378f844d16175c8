import { MeshError } from "../../../../base/errors.js";
import { fileError } from "../../../../platform/file-errors.js";
import type { Change } from "../../api.js";
import { read, type Entry, type Message } from "../../messages.js";
import { LISTING_WINDOW, shown } from "../../protocol.js";
import { AckWindow, type Item } from "./ack-window.js";
import { Arrivals, isLarge, protocolError } from "./arrivals.js";
import { CHUNK_BYTES } from "../content.js";
import { Destination } from "./destination.js";
import { Partials } from "./partials.js";
import { Requests } from "./requests.js";
import { throwIfStopped } from "../shared.js";
import { StateGuard, type FolderId } from "../state-guard.js";
import type { Removal } from "../sync/deleter.js";
import { Tally } from "./tally.js";
import { Target, type Resolved } from "./target.js";
import { Claim, type ClaimPort } from "./writers.js";

const REMOVALS_A_STEP = 256;

export interface StoreSetup {
  request: Message<"receiveRequest">;
  callerId: string;
  resolved: Resolved;
  state: FolderId;
  partialsFolder: string;
  userHome: string;
  mayUseDelta: boolean;
  claims: ClaimPort;
}

/** A frame from the sender. The bytes of `data` travel beside it. `entries` is parsed here, and the rest is checked. */
export type Step =
  | { type: "data" | "begin" | "seek" | "total"; value: number }
  | { type: "entries"; value: Uint8Array }
  | { type: "reuse"; value: Message<"reuse"> }
  | { type: "finish"; value: Message<"finish"> };

export interface Outcome {
  signatures: Uint8Array[];
  wanted: Message<"want">;
  stored: Message<"stored"> | undefined;
  progress: Message<"progress">;
  changes: Change[];
}

/** The receiver's work on the disk, in a thread of its own. */
export class Store {
  readonly #ackWindow = new AckWindow();
  readonly #tally: Tally;
  readonly #requests: Requests;
  readonly #request: Message<"receiveRequest">;
  readonly #target: Target;
  readonly #destination: Destination;
  readonly #arrivals: Arrivals;
  #canAskForHash = false;
  #removals: Generator<Removal, void> | undefined;

  constructor({ request, callerId, resolved, state, partialsFolder, userHome, mayUseDelta, claims }: StoreSetup) {
    const guard = new StateGuard(state);
    this.#request = request;
    this.#requests = new Requests(request.hashKey, mayUseDelta);
    const partials = new Partials(partialsFolder);
    try {
      this.#target = new Target(request, callerId, resolved, guard, partials);
    } catch (error) {
      throw fileError(error, resolved.own);
    }
    this.#destination = new Destination(request, this.#target, guard, partials, userHome);
    this.#tally = new Tally(this.#target.path, !request.sync && request.listChanges === true);
    const { mirror } = this.#destination;
    this.#arrivals = new Arrivals(
      request,
      this.#ackWindow,
      this.#requests,
      partials,
      new Claim(claims),
      this.#tally,
      mirror,
    );
  }

  async take(steps: Step[], data: Uint8Array): Promise<Outcome> {
    let at = data.byteOffset;
    for (const step of steps) {
      throwIfStopped();
      let waiting: Promise<void> | undefined;
      if (step.type === "entries") this.#onEntries(read("entries", Buffer.from(step.value)));
      else if (step.type === "finish") waiting = this.#arrivals.onFinish(step.value);
      else if (step.type === "begin") waiting = this.#arrivals.onBegin(step.value);
      else if (step.type === "seek") this.#arrivals.onSeek(step.value);
      else if (step.type === "reuse") this.#arrivals.onReuse(...step.value);
      else if (step.type === "total") this.#tally.progress.bytesTotal = step.value;
      else this.#arrivals.onData(Buffer.from(data.buffer, at, step.value));
      if (step.type === "data") at += step.value;
      if (waiting) await waiting;
    }
    await this.#arrivals.placed();
    this.#tally.progress.destPath = shown(this.#target.written);
    const stored = this.#ackWindow.settle(this.#request.durable);
    const changes = (this.#destination.mirror ?? this.#tally).changes.splice(0);
    return { ...this.#requests.take(), stored, progress: this.#tally.progress, changes };
  }

  /** Call at the sender's `done`, which follows the last `stored` and the deletion of what was moved. */
  conclude(): void {
    if (this.#ackWindow.size > 0 || !this.#destination.isComplete) throw protocolError("ended early");
    if (this.#tally.progress.failureCount === 0) this.#target.markFinished();
  }

  /** Call after `conclude`, until it is done. It deletes the next part of what the source of a sync lacks. */
  remove(): Pick<Outcome, "progress" | "changes"> & { isDone: boolean } {
    const { mirror } = this.#destination;
    const outcome = { progress: this.#tally.progress, changes: [] as Change[], isDone: true };
    if (!mirror || this.#tally.hasSourceFailed) return outcome;
    this.#tally.progress.needsAnotherPass ||= mirror.hasDeferred;
    this.#removals ??= mirror.deleter.run();
    for (let count = 0; count < REMOVALS_A_STEP; count++) {
      const { done, value } = this.#removals.next();
      if (done) return outcome;
      if ("error" in value) this.#tally.note("dest", value.error.toJSON());
      else outcome.changes.push({ action: "delete", path: shown(value.relative) });
    }
    return { ...outcome, isDone: false };
  }

  async close(): Promise<void> {
    this.#removals?.return();
    await this.#arrivals.close();
    this.#target.renewPin();
  }

  #onEntries(entries: Entry[]): void {
    if (this.#ackWindow.size + entries.length > LISTING_WINDOW) throw protocolError("listed too far ahead");
    for (const entry of entries) {
      throwIfStopped();
      const item: Item = { state: "failed" };
      try {
        if (entry.kind === "problem") this.#tally.note("source", entry.problem);
        else this.#plan(item, entry);
      } catch (error) {
        if (MeshError.from(error).is("bad_reply")) throw error;
        this.#tally.fail(item, error);
      }
      this.#requests.add(this.#ackWindow.add(item), item);
    }
  }

  #plan(item: Item, entry: Exclude<Entry, { kind: "problem" }>): void {
    if (entry.kind !== "leave" && entry.root?.canSendHashAlone) this.#canAskForHash = true;
    const plan = this.#destination.plan(entry);
    item.root = this.#destination.finishedRoot;
    if ("path" in plan) item.path = plan.path;
    if (plan.action === "close") item.finish = plan.finish;
    if (plan.action === "made") this.#tally.written(plan.path, plan.isNew);
    if (plan.action === "unchanged") this.#tally.progress.unchanged++;
    if ((plan.action === "made" || plan.action === "unchanged") && entry.kind === "file")
      this.#tally.progress.bytesDone += entry.size;
    if (plan.action === "compare" && entry.kind === "file") {
      const lastChunk = isLarge(entry) ? entry.size - (entry.size % CHUNK_BYTES) : 0;
      item.isCompared = true;
      item.file = { entry, offset: this.#canAskForHash ? entry.size : lastChunk };
    }
    if (plan.action === "receive" && entry.kind === "file") {
      item.isNew = plan.isNew;
      item.file = { entry, offset: this.#arrivals.resumableBytes(plan.path, entry) };
    }
    item.state = item.file ? "waiting" : plan.action === "inFailedFolder" ? "failed" : "stored";
  }
}
