/** Replaces a file in one step, so that a reader sees all of the old bytes or all of the new. */
import { randomBytes } from "node:crypto";
import { constants, type Stats } from "node:fs";
import { access, mkdir, open, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { errnoOf, MeshError } from "../../api/errors.js";
import type { Written } from "../../api/routes/files.js";
import { ignore } from "../../async.js";
import { requireRegular } from "./regular-file.js";

export interface WriteOptions {
  signal: AbortSignal;
  createParents?: boolean;
  /** Runs when the new bytes are on disk, and throws to keep the old ones. */
  confirm?: () => Promise<void>;
}

/** `path` has its links resolved, so a symlink stays and its target changes. */
export async function writeAtomically(
  path: string,
  content: Buffer | AsyncIterable<Buffer>,
  { signal, createParents, confirm }: WriteOptions,
): Promise<Written> {
  const old = await replaceable(path);
  const folder = dirname(path);
  if (createParents) await mkdir(folder, { recursive: true });
  // Not made from the file's own name, which may already be as long as a name can be.
  const draft = join(folder, `.mesh-write-${randomBytes(8).toString("hex")}`);
  const handle = await open(draft, "wx", old ? 0o600 : 0o666).catch((error: unknown) => {
    if (errnoOf(error) !== "ENOENT") throw error;
    const suggestion = "Check the path, or ask for missing folders with create_parents (createParents in REST).";
    throw new MeshError("file_not_found", `The folder ${folder} does not exist.`, { suggestion });
  });
  try {
    await writeFile(handle, content, { signal });
    if (old) {
      // Only root may give a file away, but its group can often be kept. The mode comes after, as chown clears setuid.
      await handle.chown(old.uid, old.gid).catch(() => handle.chown(-1, old.gid).catch(ignore));
      await handle.chmod(old.mode & 0o7777);
    }
    await handle.sync();
    const { size } = await handle.stat();
    await handle.close();
    await confirm?.();
    signal.throwIfAborted();
    await rename(draft, path);
    // The file is in place, and some systems cannot sync a folder.
    await syncFolder(folder).catch(ignore);
    return { path, size, created: !old };
  } catch (error) {
    await handle.close().catch(ignore);
    await rm(draft, { force: true }).catch(ignore);
    signal.throwIfAborted();
    throw error;
  }
}

async function replaceable(path: string): Promise<Stats | undefined> {
  try {
    const stats = await stat(path);
    requireRegular(stats, path);
    // A rename would get past a read-only mode.
    await access(path, constants.W_OK);
    return stats;
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

async function syncFolder(folder: string): Promise<void> {
  const handle = await open(folder, "r");
  await handle.sync().finally(() => handle.close());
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
