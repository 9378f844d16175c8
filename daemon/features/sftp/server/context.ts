/** What the handlers of one session share: its rights, its paths, its handles and its audit entries. */
import type { Capability } from "../../../base/capabilities.js";
import { MeshError } from "../../../base/errors.js";
import { toBytes } from "../../../platform/byte-paths.js";
import { confined, type Reach, type SystemPath } from "../../../platform/confinement.js";
import { onDisk, type DiskOptions } from "../../../platform/disk.js";
import type { Caller } from "../../../rpc/caller.js";
import type { Handles } from "./handles.js";
import type { PathPolicy, Place } from "./path-policy.js";
import { describe } from "./replies.js";

export class Context {
  /** For the session's closing audit entry. */
  readonly totals = { bytesRead: 0, bytesWritten: 0, foldersListed: 0 };
  #used: Capability[] = [];

  constructor(
    readonly caller: Caller,
    readonly policy: PathPolicy,
    readonly handles: Handles,
  ) {}

  /** Throws unless the caller has it. From then on, losing it cuts the session, so an open handle keeps no right. */
  require(capability: "files.read" | "files.write"): void {
    if (this.#used.includes(capability)) return;
    const used = [...this.#used, capability];
    this.caller.authorize({ used });
    this.#used = used;
  }

  onDisk<T>({ path }: Place, work: () => Promise<T>, options?: DiskOptions<T>): Promise<T> {
    // The right may have gone while the path was being resolved.
    this.caller.signal.throwIfAborted();
    return onDisk(path, work, { ...options, caller: this.caller });
  }

  /** For a call that does not follow a link at the path's end. */
  onEntry<T>(place: Place, work: (path: SystemPath) => Promise<T>, options?: DiskOptions<T>): Promise<T> {
    return this.onDisk(place, () => this.confined("entry", place, work), options);
  }

  /** For a call that follows it. */
  onTarget<T>(place: Place, work: (path: SystemPath) => Promise<T>): Promise<T> {
    return this.onDisk(place, () => this.confined("target", place, work));
  }

  confined<T>(reach: Reach, { path }: Place, work: (path: SystemPath) => Promise<T>): Promise<T> {
    return confined(this.caller.folder, reach, toBytes(path), work);
  }

  /**
   * Runs `work`, and audits it with `detail`, in which `work` may replace the names as sent with the real paths.
   * A name that leads to nothing is left out, since programs try many.
   */
  async audited<T>(action: string, detail: Record<string, unknown>, work: () => Promise<T>): Promise<T> {
    try {
      const result = await work();
      this.caller.record(action, "ok", detail);
      return result;
    } catch (error) {
      const { code } = describe(error);
      if (!isRefusal(error) && code !== "file_not_found")
        this.caller.record(action, "failed", { ...detail, error: code });
      throw error;
    }
  }
}

/** Whether mesh forbids it, and not the file system. */
export function isRefusal(error: unknown): error is MeshError {
  return error instanceof MeshError && error.status === 403;
}
