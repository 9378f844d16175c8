import { dirname } from "node:path";
import { errnoOf } from "../../../../base/errors.js";
import { fileError } from "../../../../platform/file-errors.js";
import type { FileEntry, Message } from "../../messages.js";
import { raw, shown } from "../../protocol.js";
import { closeSync, fsyncSync, openSync } from "../disk.js";

/** An entry that has been listed and not yet reported stored. */
export interface Item {
  state: "waiting" | "stored" | "failed";
  path?: string;
  file?: { entry: FileEntry; offset: number };
  /** The file is already here, and only has to match the sender's hash. */
  isCompared?: boolean;
  /** Its name was free when it was listed. */
  isNew?: boolean;
  /** The source that this entry completes. */
  root?: number;
  /** Sets a folder's mode and time, once all that is in it has been settled. */
  finish?: () => void;
}

/** The receiver's window on the listing. Entries are settled in the order in which they were listed. */
export class AckWindow {
  readonly #items = new Map<number, Item>();
  #count = 0;
  #settled = 0;

  get size(): number {
    return this.#items.size;
  }

  /** Returns the entry's number. */
  add(item: Item): number {
    this.#items.set(this.#count, item);
    return this.#count++;
  }

  get(number: number): Item | undefined {
    return this.#items.get(number);
  }

  /** Returns the `stored` message for the sender, or undefined when nothing more is settled. */
  settle(isDurable: boolean): Message<"stored"> | undefined {
    const failed: number[] = [];
    const roots: number[] = [];
    const folders = new Set<string>();
    const from = this.#settled;
    for (; this.#settled < this.#count; this.#settled++) {
      const item = this.#items.get(this.#settled);
      if (!item || item.state === "waiting") break;
      this.#items.delete(this.#settled);
      if (item.state === "failed") failed.push(this.#settled);
      else if (isDurable && item.path) folders.add(dirname(item.path));
      if (item.state === "stored" && item.root !== undefined) roots.push(item.root);
      item.finish?.();
    }
    for (const folder of process.platform === "win32" ? [] : folders) syncFolder(folder);
    return this.#settled > from ? { upTo: this.#settled, failed, roots } : undefined;
  }
}

/** A new name is safe from a power cut only once its folder is synced. */
function syncFolder(folder: string): void {
  try {
    const fd = openSync(raw(folder), "r");
    try {
      fsyncSync(fd);
    } finally {
      closeSync(fd);
    }
  } catch (error) {
    // EINVAL is a file system that has nothing to sync for a folder.
    if (errnoOf(error) !== "EINVAL") throw fileError(error, shown(folder));
  }
}
