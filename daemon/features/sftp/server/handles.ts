/** The files and folders that a session has open. */
import type { FileHandle } from "node:fs/promises";
import { ignore } from "../../../base/async.js";
import { MeshError, systemError } from "../../../base/errors.js";
import { onDisk } from "../../../platform/disk.js";
import type { Listing } from "./listing.js";
import type { Reply } from "./packets.js";
import type { Place } from "./path-policy.js";
import { ReplyType } from "./replies.js";

/** For one caller, over all of its sessions. */
export const MAX_HANDLES = 1024;

export interface OpenFile {
  kind: "file";
  place: Place;
  file: FileHandle;
  isWritable: boolean;
  appends: boolean;
}

export interface OpenFolder {
  kind: "folder";
  listing: Listing;
}

type Opened = OpenFile | OpenFolder;

export class Handles {
  readonly #open = new Map<string, Opened>();
  #lastId = 0;

  /** `held` is shared by the caller's sessions. */
  constructor(private readonly held: { handles: number }) {}

  async add(open: () => Promise<Opened>): Promise<Reply> {
    if (this.held.handles >= MAX_HANDLES) {
      throw new MeshError("cap_reached", `${MAX_HANDLES} files and folders are already open over SFTP.`);
    }
    this.held.handles++;
    try {
      const opened = await open();
      const handle = String(++this.#lastId);
      this.#open.set(handle, opened);
      return { type: ReplyType.handle, fields: [handle] };
    } catch (error) {
      this.held.handles--;
      throw error;
    }
  }

  file(handle: string): OpenFile {
    const opened = this.#open.get(handle);
    if (opened?.kind !== "file") throw notOpen("file");
    return opened;
  }

  folder(handle: string): Listing {
    const opened = this.#open.get(handle);
    if (opened?.kind !== "folder") throw notOpen("folder");
    return opened.listing;
  }

  async close(handle: string): Promise<void> {
    const opened = this.#open.get(handle);
    if (!opened) throw systemError("EBADF", "The handle");
    this.#open.delete(handle);
    this.held.handles--;
    // It is not tied to the caller, whose going must not leave a file open.
    await (opened.kind === "file" ? onDisk(opened.place.path, () => opened.file.close()) : opened.listing.close());
  }

  closeAll(): void {
    for (const handle of this.#open.keys()) this.close(handle).catch(ignore);
  }
}

function notOpen(kind: string): MeshError {
  return new MeshError("not_found", `The SFTP client used a handle that is not that of an open ${kind}.`, {
    suggestion: "Open it again.",
  });
}
