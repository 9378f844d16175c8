/** Gives a user's file new content, and changes nothing else about it: who may use it, its attributes, its links. */
import { randomBytes } from "node:crypto";
import { constants, type Stats } from "node:fs";
import { lstat, open, rm, type FileHandle } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ignore } from "../base/async.js";
import { errnoOf, MeshError } from "../base/errors.js";
import { KeyedMutex } from "../base/keyed-mutex.js";
import { copyAttributes } from "./attributes.js";
import { renameWithRetry, retryWhileBusy } from "./busy-files.js";
import { requireRegular } from "./file-errors.js";

type Path = string | Buffer;

const CHUNK_BYTES = 1024 * 1024;
/** A path may be replaced by a link or a FIFO between two calls. */
const PLAIN = constants.O_NOFOLLOW | constants.O_NONBLOCK;
/** How a rename fails onto a bind mount, or into a folder that may not be changed. */
const RENAME_REFUSALS = new Set(["EBUSY", "EXDEV", "EACCES", "EPERM", "EROFS"]);

/** By inode, since two names may lead to one file. */
const overwrites = new KeyedMutex();

/**
 * Moves the content of `draft`, a finished file of mode 0600, to `path`. It is one rename where the draft can be made
 * just like the old file, and a write in place otherwise. Whatever is not a regular file is simply renamed over.
 * `confirm` runs at the last moment, and throws to keep the old content. After a failure the caller removes the draft.
 */
export async function replaceContent(
  draft: Path,
  path: Path,
  confirm?: (old: Stats | undefined) => Promise<void> | void,
): Promise<void> {
  const old = await lstat(path).catch((error: unknown) => {
    if (errnoOf(error) !== "ENOENT") throw error;
    return undefined;
  });
  if (!old?.isFile()) {
    await confirm?.(old);
    return renameWithRetry(draft, path);
  }
  if (old.nlink === 1 && (await copyMetadata(draft, path, old))) {
    await confirm?.(old);
    try {
      return await renameWithRetry(draft, path);
    } catch (error) {
      if (!RENAME_REFUSALS.has(errnoOf(error) ?? "")) throw error;
    }
  }
  await overwrites.run(`${old.dev}:${old.ino}`, async () => {
    await confirm?.(old);
    await using(draft, constants.O_RDONLY, (source) =>
      using(path, constants.O_WRONLY, (target) => overwrite({ draft, source }, { path, target })),
    );
  });
}

/** In this order the draft is never open to more people than the old file, and chown cannot clear a set-id bit. */
function copyMetadata(draft: Path, path: Path, old: Stats): Promise<boolean> {
  return using(draft, constants.O_RDONLY, async (handle) => {
    const made = await handle.stat();
    if (made.uid !== old.uid || made.gid !== old.gid) await handle.chown(old.uid, old.gid);
    if (!(await copyAttributes(path, draft))) return false;
    // A needless chmod would rewrite an NFS ACL.
    if ((await handle.stat()).mode !== old.mode) await handle.chmod(old.mode & 0o7777);
    const now = await handle.stat();
    return now.mode === old.mode && now.uid === old.uid && now.gid === old.gid;
  }).catch(() => false);
}

/** Once begun it is not cancelled. Until it ends, the new content is whole on disk under a name that nothing removes. */
async function overwrite(
  { draft, source }: { draft: Path; source: FileHandle },
  { path, target }: { path: Path; target: FileHandle },
): Promise<void> {
  const old = await target.stat();
  requireRegular(old, String(path));
  const { size } = await source.stat();
  const recoveryFile = beside(draft, `.mesh-recover-${randomBytes(8).toString("hex")}`);
  await using(draft, constants.O_RDWR, (handle) => handle.sync());
  await renameWithRetry(draft, recoveryFile);
  await syncFolder(beside(draft, ".")).catch(ignore);
  try {
    // The part that needs new space goes first, so a full disk is met while the old bytes are untouched.
    await copyRange(source, target, old.size, size);
    await target.sync();
  } catch (error) {
    await target.truncate(old.size);
    await renameWithRetry(recoveryFile, draft);
    throw error;
  }
  try {
    await copyRange(source, target, 0, Math.min(old.size, size));
    await target.truncate(size);
    await target.sync();
  } catch (error) {
    const message = `${String(path)} is only partly written (${errnoOf(error)}). Its new content is whole in ${String(recoveryFile)}.`;
    throw new MeshError(errnoOf(error) === "ENOSPC" ? "disk_full" : "io_failed", message, {
      suggestion: "Check the disk and its free space, then copy that file over it.",
    });
  }
  await rm(recoveryFile).catch(ignore);
}

async function copyRange(source: FileHandle, target: FileHandle, start: number, end: number): Promise<void> {
  const buffer = Buffer.allocUnsafe(Math.max(0, Math.min(CHUNK_BYTES, end - start)));
  for (let position = start; position < end;) {
    const { bytesRead } = await source.read(buffer, 0, Math.min(buffer.length, end - position), position);
    if (bytesRead === 0) throw new MeshError("file_changed", "The temporary file shrank while it was being copied.");
    position += (await target.write(buffer, 0, bytesRead, position)).bytesWritten;
  }
}

async function using<T>(path: Path, flags: number, use: (handle: FileHandle) => Promise<T>): Promise<T> {
  const handle = await retryWhileBusy(() => open(path, flags | PLAIN));
  return use(handle).finally(() => handle.close());
}

/** A path may hold bytes that are not UTF-8, which Latin-1 keeps. */
function beside(path: Path, name: string): Buffer {
  return Buffer.from(join(dirname(Buffer.from(path).toString("latin1")), name), "latin1");
}

export async function syncFolder(folder: Path): Promise<void> {
  const handle = await open(folder, "r");
  await handle.sync().finally(() => handle.close());
}
