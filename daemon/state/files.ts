/** Reading and replacing the files of the state folder. */
import { closeSync, fsyncSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { z } from "zod";
import { errnoOf, MeshError, messageOf } from "../api/errors.js";
import { describeIssues } from "../api/validate.js";

/**
 * After a crash the file holds either the old text or the new. `durable: false` skips the syncs, for a file that
 * means nothing after a power cut.
 */
export function replaceFile(path: string, text: string, { durable = true } = {}): void {
  const draft = `${path}.draft`;
  try {
    const fd = openSync(draft, "w", 0o600);
    try {
      writeFileSync(fd, text);
      if (durable) fsyncSync(fd);
    } finally {
      closeSync(fd);
    }
    renameSync(draft, path);
    if (durable) syncFolder(dirname(path));
  } catch (error) {
    try {
      rmSync(draft, { force: true });
    } catch {
      // The first failure is the one to report.
    }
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

/** Undefined when the file is missing. */
export function readText(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8").replace(/^\uFEFF/, "");
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw damaged(path, `it cannot be read (${errnoOf(error)})`);
  }
}

export function readJson<Schema extends z.ZodType>(path: string, schema: Schema): z.output<Schema> | undefined {
  const text = readText(path);
  if (text === undefined) return undefined;
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw damaged(path, "it is not complete JSON");
  }
  const result = schema.safeParse(json);
  if (!result.success) throw damaged(path, describeIssues(result.error.issues));
  return result.data;
}

export function damaged(path: string, cause: string): MeshError {
  return new MeshError("state_damaged", `${path} is damaged: ${cause}. Nothing was changed.`, {
    suggestion: `Restore it from a backup. To start over as a new machine instead, move ${dirname(path)} away and pair again.`,
  });
}
