import { MeshError } from "../../../../base/errors.js";
import type { FileEntry, Message } from "../../messages.js";
import { CHUNK_BYTES } from "../content.js";
import type { Mirror } from "../sync/mirror.js";
import type { AckWindow, Item } from "./ack-window.js";
import { hashPresent, IncomingFile } from "./incoming-file.js";
import type { Partials } from "./partials.js";
import { alreadyThere, refreshMode, removeLinkedPartial } from "./placing.js";
import type { Requests } from "./requests.js";
import type { Tally } from "./tally.js";
import type { Claim } from "./writers.js";

const MAX_SYNCING = 16;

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

/** Takes in the content of the files that were asked for, one at a time. A method returns a promise only to be waited for. */
export class Arrivals {
  readonly #syncing = new Set<Promise<void>>();
  #arriving: Arriving | undefined;

  constructor(
    private readonly request: Message<"receiveRequest">,
    private readonly ackWindow: AckWindow,
    private readonly requests: Requests,
    private readonly partials: Partials,
    private readonly claim: Claim,
    private readonly tally: Tally,
    private readonly mirror: Mirror | undefined,
  ) {}

  /** Resolves once every file that has finished is in its place. */
  async placed(): Promise<void> {
    await Promise.all(this.#syncing);
  }

  async close(): Promise<void> {
    await this.placed();
    // A large file's beginning stays, to be resumed.
    this.#arriving?.file?.release({ keepPartial: isLarge(this.#arriving.entry) });
  }

  resumableBytes(path: string, entry: FileEntry): number {
    return isLarge(entry) ? this.partials.resumableBytes(path, entry) : 0;
  }

  onBegin(number: number): Promise<void> | undefined {
    const item = this.ackWindow.get(number);
    if (this.#arriving || !item?.file || !item.path) throw protocolError("sent a file that was not wanted");
    const { path } = item;
    const { entry, offset } = item.file;
    const mayReuse = this.requests.begin(number);
    const arriving: Arriving = { number, item, path, entry, position: offset, isResumed: offset > 0, mayReuse };
    item.file = undefined;
    this.#arriving = arriving;
    this.tally.progress.bytesDone += offset;
    // The sender hashes its copy at the same time.
    if (item.isCompared) arriving.presentHash = hashPresent(path, entry, this.request);
    else if (isLarge(entry)) return this.claim.take(path).then(() => this.#open(arriving));
    else this.#open(arriving);
    return undefined;
  }

  #open(arriving: Arriving): void {
    const { path, entry, item } = arriving;
    try {
      if (isLarge(entry)) this.partials.noteFile(path, entry);
      const kind = { isLarge: isLarge(entry), isNew: item.isNew ?? false };
      arriving.file = new IncomingFile(path, entry, this.request, kind);
      arriving.file.open(arriving.position);
    } catch (error) {
      this.#abandon(arriving, error);
    }
  }

  onData(bytes: Buffer): void {
    const arriving = this.#advance(bytes.length);
    this.tally.progress.bytesSent += bytes.length;
    try {
      arriving.file?.write(bytes, arriving.position - bytes.length);
    } catch (error) {
      this.#abandon(arriving, error);
    }
  }

  onReuse(from: number, length: number): void {
    const arriving = this.#advance(length);
    if (!arriving.mayReuse) throw protocolError("referred to a copy that was not offered");
    try {
      arriving.file?.reuse(from, length, arriving.position - length);
    } catch (error) {
      this.#abandon(arriving, error);
    }
  }

  onSeek(offset: number): void {
    const arriving = this.#advance(offset - (this.#arriving?.position ?? 0));
    if (!arriving.entry.isSparse) throw protocolError("skipped part of a file");
  }

  #advance(count: number): Arriving {
    const arriving = this.#arriving;
    if (!arriving || count < 0 || arriving.position + count > arriving.entry.size)
      throw protocolError("sent more than it listed");
    arriving.position += count;
    this.tally.progress.bytesDone += count;
    return arriving;
  }

  onFinish(finish: Message<"finish">): Promise<void> | undefined {
    const length = this.#arriving?.position ?? 0;
    const arriving = this.#advance((this.#arriving?.entry.size ?? 0) - length);
    const { item, entry, file } = arriving;
    this.#arriving = undefined;
    if (item.state === "failed") return undefined;
    let placing: Promise<void> | undefined;
    try {
      if ("problem" in finish) {
        this.tally.note("source", finish.problem);
        this.#release(arriving, "failed");
      } else if (file) {
        placing = file.finish(finish.hash, length);
        if (!placing) this.#release(arriving, "stored");
      } else this.#compare(arriving, finish.hash);
    } catch (error) {
      this.#abandon(arriving, error);
    }
    if (!placing) return undefined;
    const mayOverlap = this.request.durable && !isLarge(entry);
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
    const { overwrite, durable } = this.request;
    const { mirror } = this;
    if (presentHash === hash) {
      if (!mirror?.isDry) removeLinkedPartial(path);
      if (mirror) mirror.refresh(path, entry);
      else if (overwrite) refreshMode(path, entry);
      item.state = "stored";
      if (durable) this.tally.written(path);
      else this.tally.progress.unchanged++;
      return;
    }
    if (!overwrite) throw alreadyThere(path);
    if (mirror?.isDry) return this.#release(arriving, "stored");
    this.tally.progress.bytesDone -= entry.size;
    item.isCompared = false;
    item.file = { entry, offset: this.resumableBytes(path, entry) };
    this.requests.add(number, item);
  }

  #release(arriving: Arriving, state: "stored" | "failed"): void {
    const { item, path, entry, file } = arriving;
    item.state = state;
    if (state === "stored") {
      this.tally.written(path, item.isNew);
      this.mirror?.note(item.isNew ? "create" : "update", path);
    }
    arriving.file = undefined;
    // A stored file's partial has been renamed.
    file?.release({ keepPartial: state === "stored" });
    if (!file || !isLarge(entry)) return;
    this.partials.forgetFile(path);
    this.claim.release();
  }

  /** Gives up on a file. The rest of its bytes are read and dropped. */
  #abandon(arriving: Arriving, error: unknown, { mayStop = true } = {}): void {
    if (MeshError.from(error).is("link_lost")) {
      // The transfer was stopped and the file is not at fault, so `close` keeps what can be resumed.
      this.#arriving = arriving;
      throw error;
    }
    if ((arriving.isResumed || arriving.mayReuse) && arriving.file) this.tally.progress.needsAnotherPass = true;
    this.#release(arriving, "failed");
    this.tally.fail(arriving.item, error, { mayStop });
  }
}

export function isLarge({ size }: FileEntry): boolean {
  return size > CHUNK_BYTES;
}

export function protocolError(what: string): MeshError {
  return new MeshError("bad_reply", `The sender ${what}.`);
}
