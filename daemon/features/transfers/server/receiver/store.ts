import { MeshError, type ErrorDetail } from "../../../../base/errors.js";
import { fileError } from "../../../../platform/file-errors.js";
import type { Change } from "../../api.js";
import { noProgress, read, type Entry, type FileEntry, type Message } from "../../messages.js";
import { LISTING_WINDOW, shown } from "../../protocol.js";
import { AckWindow, type Item } from "./ack-window.js";
import { CHUNK_BYTES } from "../content.js";
import { Destination } from "./destination.js";
import { hashPresent, IncomingFile } from "./incoming-file.js";
import { Partials } from "./partials.js";
import { alreadyThere, refreshMode } from "./placing.js";
import { Requests } from "./requests.js";
import { throwIfStopped } from "../shared.js";
import { StateGuard, type FolderId } from "../state-guard.js";
import type { Removal } from "../sync/deleter.js";
import { Target, type Resolved } from "./target.js";
import { Claim, type ClaimPort } from "./writers.js";

const MAX_SYNCING = 16;
const MAX_FAILURES_NAMED = 20;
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

interface Arriving {
  number: number;
  item: Item;
  path: string;
  entry: FileEntry;
  position: number;
  isResumed: boolean;
  mayReuse: boolean;
  file?: IncomingFile;
  presentHash?: string;
}

/** The receiver's work on the disk, in a thread of its own. */
export class Store {
  readonly #ackWindow = new AckWindow();
  readonly #syncing = new Set<Promise<void>>();
  readonly #progress = noProgress();
  readonly #requests: Requests;
  readonly #request: Message<"receiveRequest">;
  readonly #partials: Partials;
  readonly #target: Target;
  readonly #destination: Destination;
  readonly #claim: Claim;
  #canAskForHash = false;
  #hasSourceFailed = false;
  #removals: Generator<Removal, void> | undefined;
  #arriving: Arriving | undefined;

  constructor({ request, callerId, resolved, state, partialsFolder, userHome, mayUseDelta, claims }: StoreSetup) {
    const guard = new StateGuard(state);
    this.#request = request;
    this.#requests = new Requests(request.hashKey, mayUseDelta);
    this.#claim = new Claim(claims);
    this.#partials = new Partials(partialsFolder);
    try {
      this.#target = new Target(request, callerId, resolved, guard, this.#partials);
    } catch (error) {
      throw fileError(error, resolved.own);
    }
    this.#destination = new Destination(request, this.#target, guard, this.#partials, userHome);
  }

  async take(steps: Step[], data: Uint8Array): Promise<Outcome> {
    let at = data.byteOffset;
    for (const step of steps) {
      throwIfStopped();
      let waiting: Promise<void> | undefined;
      if (step.type === "entries") this.#onEntries(read("entries", Buffer.from(step.value)));
      else if (step.type === "finish") waiting = this.#onFinish(step.value);
      else if (step.type === "begin") waiting = this.#onBegin(step.value);
      else if (step.type === "seek") this.#onSeek(step.value);
      else if (step.type === "reuse") this.#onReuse(...step.value);
      else if (step.type === "total") this.#progress.bytesTotal = step.value;
      else this.#onData(Buffer.from(data.buffer, at, step.value));
      if (step.type === "data") at += step.value;
      if (waiting) await waiting;
    }
    await Promise.all(this.#syncing);
    this.#progress.destPath = shown(this.#target.written);
    const stored = this.#ackWindow.settle(this.#request.durable);
    const changes = this.#destination.mirror?.changes.splice(0) ?? [];
    return { ...this.#requests.take(), stored, progress: this.#progress, changes };
  }

  /** Call at the sender's `done`, which follows the last `stored` and the deletion of what was moved. */
  conclude(): void {
    if (this.#ackWindow.size > 0 || !this.#destination.isComplete) throw protocolError("ended early");
    if (this.#progress.failureCount === 0) this.#target.markFinished();
  }

  /** Call after `conclude`, until it is done. It deletes the next part of what the source of a sync lacks. */
  remove(): Pick<Outcome, "progress" | "changes"> & { isDone: boolean } {
    const { mirror } = this.#destination;
    const outcome = { progress: this.#progress, changes: [] as Change[], isDone: true };
    if (!mirror || this.#hasSourceFailed) return outcome;
    this.#progress.needsAnotherPass ||= mirror.hasDeferred;
    this.#removals ??= mirror.deleter.run();
    for (let count = 0; count < REMOVALS_A_STEP; count++) {
      const { done, value } = this.#removals.next();
      if (done) return outcome;
      if ("error" in value) this.#note("dest", value.error.toJSON());
      else outcome.changes.push({ action: "delete", path: shown(value.relative) });
    }
    return { ...outcome, isDone: false };
  }

  async close(): Promise<void> {
    this.#removals?.return();
    await Promise.all(this.#syncing);
    // A large file's beginning stays, to be resumed.
    this.#arriving?.file?.release({ keepPartial: isLarge(this.#arriving.entry) });
    this.#target.renewPin();
  }

  #onEntries(entries: Entry[]): void {
    if (this.#ackWindow.size + entries.length > LISTING_WINDOW) throw protocolError("listed too far ahead");
    for (const entry of entries) {
      throwIfStopped();
      const item: Item = { state: "failed" };
      try {
        if (entry.kind === "problem") this.#note("source", entry.problem);
        else this.#plan(item, entry);
      } catch (error) {
        if (MeshError.from(error).is("bad_reply")) throw error;
        this.#fail(item, error);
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
    if (plan.action === "made") this.#progress.files++;
    if (plan.action === "unchanged") this.#progress.unchanged++;
    if ((plan.action === "made" || plan.action === "unchanged") && entry.kind === "file")
      this.#progress.bytesDone += entry.size;
    if (plan.action === "compare" && entry.kind === "file") {
      const lastChunk = isLarge(entry) ? entry.size - (entry.size % CHUNK_BYTES) : 0;
      item.isCompared = true;
      item.file = { entry, offset: this.#canAskForHash ? entry.size : lastChunk };
    }
    if (plan.action === "receive" && entry.kind === "file") {
      item.isNew = plan.isNew;
      item.file = { entry, offset: this.#resumableBytes(plan.path, entry) };
    }
    item.state = item.file ? "waiting" : plan.action === "inFailedFolder" ? "failed" : "stored";
  }

  #resumableBytes(path: string, entry: FileEntry): number {
    return isLarge(entry) ? this.#partials.resumableBytes(path, entry) : 0;
  }

  #onBegin(number: number): Promise<void> | undefined {
    const item = this.#ackWindow.get(number);
    if (this.#arriving || !item?.file || !item.path) throw protocolError("sent a file that was not wanted");
    const { path } = item;
    const { entry, offset } = item.file;
    const mayReuse = this.#requests.begin(number);
    const arriving: Arriving = { number, item, path, entry, position: offset, isResumed: offset > 0, mayReuse };
    item.file = undefined;
    this.#arriving = arriving;
    this.#progress.bytesDone += offset;
    // The sender hashes its copy at the same time.
    if (item.isCompared) arriving.presentHash = hashPresent(path, entry, this.#request);
    else if (isLarge(entry)) return this.#claim.take(path).then(() => this.#open(arriving));
    else this.#open(arriving);
    return undefined;
  }

  #open(arriving: Arriving): void {
    const { path, entry, item } = arriving;
    try {
      if (isLarge(entry)) this.#partials.noteFile(path, entry);
      const kind = { isLarge: isLarge(entry), isNew: item.isNew ?? false };
      arriving.file = new IncomingFile(path, entry, this.#request, kind);
      arriving.file.open(arriving.position);
    } catch (error) {
      this.#abandon(arriving, error);
    }
  }

  #onData(bytes: Buffer): void {
    const arriving = this.#advance(bytes.length);
    this.#progress.bytesSent += bytes.length;
    try {
      arriving.file?.write(bytes, arriving.position - bytes.length);
    } catch (error) {
      this.#abandon(arriving, error);
    }
  }

  #onReuse(from: number, length: number): void {
    const arriving = this.#advance(length);
    if (!arriving.mayReuse) throw protocolError("referred to a copy that was not offered");
    try {
      arriving.file?.reuse(from, length, arriving.position - length);
    } catch (error) {
      this.#abandon(arriving, error);
    }
  }

  #onSeek(offset: number): void {
    const arriving = this.#advance(offset - (this.#arriving?.position ?? 0));
    if (!arriving.entry.isSparse) throw protocolError("skipped part of a file");
  }

  #advance(count: number): Arriving {
    const arriving = this.#arriving;
    if (!arriving || count < 0 || arriving.position + count > arriving.entry.size)
      throw protocolError("sent more than it listed");
    arriving.position += count;
    this.#progress.bytesDone += count;
    return arriving;
  }

  #onFinish(finish: Message<"finish">): Promise<void> | undefined {
    const length = this.#arriving?.position ?? 0;
    const arriving = this.#advance((this.#arriving?.entry.size ?? 0) - length);
    const { item, entry, file } = arriving;
    this.#arriving = undefined;
    if (item.state === "failed") return undefined;
    let placing: Promise<void> | undefined;
    try {
      if ("problem" in finish) {
        this.#note("source", finish.problem);
        this.#release(arriving, "failed");
      } else if (file) {
        placing = file.finish(finish.hash, length);
        if (!placing) this.#release(arriving, "stored");
      } else this.#compare(arriving, finish.hash);
    } catch (error) {
      this.#abandon(arriving, error);
    }
    if (!placing) return undefined;
    const mayOverlap = this.#request.durable && !isLarge(entry);
    const placed: Promise<void> = placing.then(
      () => this.#release(arriving, "stored"),
      (error: unknown) => this.#abandon(arriving, error, { mayStop: !mayOverlap }),
    );
    if (!mayOverlap) return placed;
    const syncing: Promise<void> = placed.finally(() => this.#syncing.delete(syncing));
    this.#syncing.add(syncing);
    return this.#syncing.size >= MAX_SYNCING ? Promise.race(this.#syncing) : undefined;
  }

  /** A file that only looked the same is asked for again. */
  #compare(arriving: Arriving, hash: string): void {
    const { number, item, path, entry, presentHash } = arriving;
    const { overwrite, durable } = this.#request;
    const { mirror } = this.#destination;
    if (presentHash === hash) {
      if (mirror) mirror.refresh(path, entry);
      else if (overwrite) refreshMode(path, entry);
      item.state = "stored";
      this.#progress[durable ? "files" : "unchanged"]++;
      return;
    }
    if (!overwrite) throw alreadyThere(path);
    if (mirror?.isDry) return this.#release(arriving, "stored");
    this.#progress.bytesDone -= entry.size;
    item.isCompared = false;
    item.file = { entry, offset: this.#resumableBytes(path, entry) };
    this.#requests.add(number, item);
  }

  #release(arriving: Arriving, state: "stored" | "failed"): void {
    const { item, path, entry, file } = arriving;
    item.state = state;
    if (state === "stored") {
      this.#progress.files++;
      this.#destination.mirror?.note(item.isNew ? "create" : "update", path);
    }
    arriving.file = undefined;
    // A stored file's partial has been renamed.
    file?.release({ keepPartial: state === "stored" });
    if (!file || !isLarge(entry)) return;
    this.#partials.forgetFile(path);
    this.#claim.release();
  }

  /** Gives up on a file. The rest of its bytes are read and dropped. */
  #abandon(arriving: Arriving, error: unknown, { mayStop = true } = {}): void {
    if (MeshError.from(error).is("link_lost")) {
      // The transfer was stopped and the file is not at fault, so `close` keeps what can be resumed.
      this.#arriving = arriving;
      throw error;
    }
    if ((arriving.isResumed || arriving.mayReuse) && arriving.file) this.#progress.needsAnotherPass = true;
    this.#release(arriving, "failed");
    this.#fail(arriving.item, error, { mayStop });
  }

  #fail(item: Item, cause: unknown, { mayStop = true } = {}): void {
    const error = fileError(cause, shown(item.path ?? this.#target.path));
    item.state = "failed";
    // Every later file would fail too.
    if (error.is("disk_full") && mayStop) throw error;
    this.#note("dest", error.toJSON());
  }

  #note(side: "source" | "dest", problem: ErrorDetail): void {
    this.#progress.failureCount++;
    this.#hasSourceFailed ||= side === "source";
    if (this.#progress.failureCount <= MAX_FAILURES_NAMED)
      this.#progress.failures.push({ side, ...problem, message: problem.message.slice(0, 8000) });
  }
}

function isLarge({ size }: FileEntry): boolean {
  return size > CHUNK_BYTES;
}

function protocolError(what: string): MeshError {
  return new MeshError("bad_reply", `The sender ${what}.`);
}
