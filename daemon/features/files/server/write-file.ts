/** Writes a temporary file and renames it, so that a write which fails or is interrupted leaves the old file whole. */
import { constants, type Stats } from "node:fs";
import { access, mkdir, open, stat, unlink, type FileHandle } from "node:fs/promises";
import { dirname } from "node:path";
import { ignore } from "../../../base/async.js";
import { errnoOf, MeshError } from "../../../base/errors.js";
import { KeyedMutex } from "../../../base/keyed-mutex.js";
import { confined, refuseSetId } from "../../../platform/confinement.js";
import { onDisk, onEntry, type DiskUser } from "../../../platform/disk.js";
import { requireRegular } from "../../../platform/file-errors.js";
import { replaceContent, syncFolder } from "../../../platform/replace-content.js";
import type { Written } from "../api.js";
import type { Drafts } from "./drafts.js";

type Content = Buffer | AsyncIterable<Buffer>;

/** For a sync or a write in place, which a large file makes slow even on a healthy disk. */
const SLOW_CALL_MS = 3_600_000;

export interface WriteOptions {
  caller: DiskUser;
  createParents?: boolean;
  /** Runs when the new bytes are on disk, and throws to keep the old ones. */
  confirm?: () => Promise<void>;
}

export class Writer {
  /** Keeps another write from landing between an edit's last check and its rename, where it would be lost. */
  readonly #renames = new KeyedMutex();

  constructor(private readonly drafts: Drafts) {}

  /** `path` has its links resolved, so a symlink stays and its target changes. */
  async write(path: string, content: Content, { caller, createParents, confirm }: WriteOptions): Promise<Written> {
    const { signal } = caller;
    const old = await onDisk(path, () => replaceable(path, caller), { caller });
    const folder = dirname(path);
    if (createParents) await onDisk(path, () => makeFolders(folder, caller), { caller });
    // A file may be writable in a folder that is not, as a bind mount in a container often is.
    const isFolderReadOnly =
      old && caller.folder === undefined && !(await onDisk(path, () => isWritable(folder), { caller }));
    const draft = isFolderReadOnly ? this.drafts.nameInStateFolder() : this.drafts.nameIn(folder);
    const replace = async (): Promise<void> => {
      const check = async (replaced: Stats | undefined): Promise<void> => {
        refuseSetId(caller.folder, replaced, path);
        await confirm?.();
        signal.throwIfAborted();
      };
      await confined(caller.folder, "entry", draft.path, (from) =>
        confined(caller.folder, "entry", path, (to) => replaceContent(from, to, check)),
      );
      // The file is in place, and some systems cannot sync a folder.
      await confined(caller.folder, "target", folder, syncFolder).catch(ignore);
    };
    try {
      const size = await fill(draft.path, content, old ? 0o600 : 0o666, caller);
      await this.#renames.run(path, () => onDisk(path, replace, { caller, deadlineMs: SLOW_CALL_MS }));
      return { path, size, created: !old };
    } catch (error) {
      await onDisk(draft.path, () => remove(draft.path, caller)).catch(ignore);
      signal.throwIfAborted();
      throw error;
    } finally {
      draft.forget();
    }
  }
}

/** Returns the size, once the bytes are on disk. */
async function fill(draft: string, content: Content, mode: number, caller: DiskUser): Promise<number> {
  const discard = (late: FileHandle): Promise<void> => late.close().then(() => remove(draft, caller));
  const handle = await onEntry(draft, (safe) => open(safe, "wx", mode), { caller, discard }).catch((error: unknown) => {
    if (errnoOf(error) !== "ENOENT") throw error;
    const suggestion = "Check the path, or ask for missing folders with create_parents (createParents in REST).";
    throw new MeshError("file_not_found", `The folder ${dirname(draft)} does not exist.`, { suggestion });
  });
  try {
    let size = 0;
    for await (const chunk of Buffer.isBuffer(content) ? [content] : content) {
      caller.signal.throwIfAborted();
      await onDisk(draft, () => handle.appendFile(chunk), { caller });
      size += chunk.length;
    }
    await onDisk(draft, () => handle.sync(), { caller, deadlineMs: SLOW_CALL_MS });
    return size;
  } finally {
    await onDisk(draft, () => handle.close());
  }
}

function remove(draft: string, caller: DiskUser): Promise<void> {
  return confined(caller.folder, "entry", draft, unlink);
}

/** Node's recursive mkdir reports a read-only or full disk as a missing folder. */
async function makeFolders(folder: string, caller: DiskUser): Promise<void> {
  const make = (): Promise<void> =>
    confined(caller.folder, "entry", folder, (safe) => mkdir(safe)).catch((error: unknown) => {
      if (errnoOf(error) !== "EEXIST") throw error;
    });
  if (dirname(folder) === folder) return;
  await make().catch(async (error: unknown) => {
    if (errnoOf(error) !== "ENOENT") throw error;
    await makeFolders(dirname(folder), caller);
    await make();
  });
}

function isWritable(folder: string): Promise<boolean> {
  return access(folder, constants.W_OK).then(
    () => true,
    () => false,
  );
}

async function replaceable(path: string, caller: DiskUser): Promise<Stats | undefined> {
  try {
    return await confined(caller.folder, "target", path, async (safe) => {
      const stats = await stat(safe);
      requireRegular(stats, path);
      // A rename would get past a read-only mode.
      await access(safe, constants.W_OK);
      return stats;
    });
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Node's own decoder skips what it does not understand, which would write wrong bytes. */
export function decodeBase64(text: string): Buffer {
  const compact = text.replace(/\s+/g, "");
  const bytes = Buffer.from(compact, "base64");
  const canonical = bytes.toString("base64");
  if (compact === canonical || compact === canonical.replace(/={1,2}$/, "")) return bytes;
  const suggestion = "Use the standard alphabet (A-Z, a-z, 0-9, + and /), or leave base64 out to write text.";
  throw new MeshError("invalid_argument", "The content is not valid base64.", { suggestion });
}
