import { closeSync, fsyncSync, openSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { MeshError, messageOf } from "../base/errors.js";
import { renameWithRetrySync } from "../platform/busy-files.js";
import { attempt } from "./notes.js";

/**
 * After a crash the file holds either the old text or the new. `durable: false` skips the syncs, for a file that
 * means nothing after a power cut.
 */
export function replaceFile(path: string, text: string, { durable = true, mode = 0o600 } = {}): void {
  const draft = `${path}.draft`;
  try {
    const fd = openSync(draft, "w", mode);
    try {
      writeFileSync(fd, text);
      if (durable) fsyncSync(fd);
    } finally {
      closeSync(fd);
    }
    renameWithRetrySync(draft, path);
    if (durable) syncFolder(dirname(path));
  } catch (error) {
    attempt(() => rmSync(draft, { force: true }));
    throw new MeshError("persist_failed", `Could not write ${path}: ${messageOf(error)}.`);
  }
}

export function replaceJson(path: string, value: unknown, options?: { durable: boolean }): void {
  replaceFile(path, `${JSON.stringify(value, null, 2)}\n`, options);
}

/** A rename is safe from a power cut only once its folder is synced. Windows cannot open a folder, and need not. */
export function syncFolder(folder: string): void {
  if (process.platform === "win32") return;
  const fd = openSync(folder, "r");
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}
