/** The folder of records that a job or a terminal has. The daemon and the supervisor both write there. */
import { closeSync, constants, fstatSync, mkdirSync, openSync, readFileSync, rmSync } from "node:fs";
import { z } from "zod";
import { errnoOf, MeshError, messageOf } from "../base/errors.js";
import { attempt } from "./notes.js";

/** Above the longest record, whose command may be all escapes. */
const MAX_RECORD_BYTES = 2 * 1024 * 1024;

export const StoredTime = z.number().min(0).max(Date.UTC(9999, 0));
/** A pid below 1 would name a whole group, or every process. */
export const StoredProcess = z.object({
  pid: z.int().min(1),
  stamp: z.string(),
  isSudo: z.boolean().optional(),
  jobObject: z.string().optional(),
});

/** A damaged file has neither field. */
export type RecordFile<Content> = { content?: Content; isAbsent?: boolean };

/** `onError` should throw for a failure that says nothing about the file itself. */
export function readRecord<T>(path: string, schema: z.ZodType<T>, onError: (error: unknown) => void): RecordFile<T> {
  let fd: number | undefined;
  try {
    // A pipe in the file's place must not block the daemon's thread.
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stat = fstatSync(fd);
    if (!stat.isFile() || stat.size > MAX_RECORD_BYTES) return {};
    return { content: schema.safeParse(JSON.parse(readFileSync(fd, "utf8"))).data };
  } catch (error) {
    onError(error);
    return { isAbsent: errnoOf(error) === "ENOENT" || errnoOf(error) === "ENOTDIR" };
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Removes the folder again if `fill` fails. `failure` starts the error's message. */
export async function createRecordFolder(folder: string, failure: string, fill: () => Promise<void>): Promise<void> {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    await fill();
  } catch (error) {
    attempt(() => rmSync(folder, { recursive: true, force: true }));
    throw error instanceof MeshError ? error : new MeshError("persist_failed", `${failure}: ${messageOf(error)}.`);
  }
}
