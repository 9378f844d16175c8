/** The requests that open a file, and work on its contents. */
import { constants, type BigIntStats, type Stats } from "node:fs";
import { open, type FileHandle } from "node:fs/promises";
import { MeshError, systemError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { refuseSetId, type SystemPath } from "../../../platform/confinement.js";
import { requireRegular } from "../../../platform/file-errors.js";
import type { Context } from "./context.js";
import type { OpenFile } from "./handles.js";
import { MAX_DATA_BYTES } from "./packets.js";
import type { Place } from "./path-policy.js";
import { END, OK, ReplyType, type Handlers } from "./replies.js";
import { OpenFlag, type Arguments } from "./requests.js";

export function fileHandlers(context: Context): Handlers<"open" | "close" | "read" | "write" | "fsync" | "copyData"> {
  const { handles } = context;
  return {
    open: (request) => handles.add(() => openFile(context, request)),

    async close({ handle }) {
      await handles.close(handle);
      return OK;
    },

    async read({ handle, offset, length }) {
      const data = await readAt(context, handles.file(handle), offset, length);
      return data.length === 0 && length > 0 ? END : { type: ReplyType.data, fields: [data.length], tail: data };
    },

    async write({ handle, offset, data }) {
      await writeAt(context, handles.file(handle), offset, data);
      return OK;
    },

    async fsync({ handle }) {
      const { place, file } = handles.file(handle);
      await context.onDisk(place, () => file.sync(), { deadlineMs: TIMEOUTS.sftpSync });
      return OK;
    },

    async copyData({ from, length, to }) {
      const source = handles.file(from.handle);
      const target = handles.file(to.handle);
      const stats = await context.onDisk(source.place, () => source.file.stat({ bigint: true }));
      const { dev, ino } = await context.onDisk(target.place, () => target.file.stat({ bigint: true }));
      if (stats.dev === dev && stats.ino === ino)
        throw new MeshError("file_exists", `${source.place.path} cannot be copied onto itself.`);
      // A length of 0 means all of it.
      const wanted = length || Number(stats.size) - from.offset;
      for (let copied = 0; copied < wanted;) {
        const data = await readAt(context, source, from.offset + copied, wanted - copied);
        if (data.length === 0) return length === 0 ? OK : END;
        await writeAt(context, target, to.offset + copied, data);
        copied += data.length;
      }
      return OK;
    },
  };
}

function openFile(context: Context, { path, flags, attributes }: Arguments<"open">): Promise<OpenFile> {
  const has = (flag: number): boolean => (flags & flag) !== 0;
  const isWritable = has(OpenFlag.write);
  const isReadable = has(OpenFlag.read) || !isWritable;
  const changes = isWritable || has(OpenFlag.create | OpenFlag.truncate);
  const systemFlags =
    (isWritable ? (isReadable ? constants.O_RDWR : constants.O_WRONLY) : constants.O_RDONLY) |
    (has(OpenFlag.append) ? constants.O_APPEND : 0) |
    (has(OpenFlag.create) ? constants.O_CREAT : 0) |
    (has(OpenFlag.truncate) ? constants.O_TRUNC : 0) |
    (has(OpenFlag.exclusive) ? constants.O_EXCL : 0);
  const detail = { path: path.toString(), alsoRead: (changes && isReadable) || undefined };

  return context.audited(changes ? "file.write" : "file.read", detail, async () => {
    if (isReadable) context.require("files.read");
    if (changes) context.require("files.write");
    const place = await context.policy.resolve(path, has(OpenFlag.exclusive) ? "link" : "target");
    detail.path = place.path;
    if (place.exists && has(OpenFlag.create) && has(OpenFlag.exclusive)) throw systemError("EEXIST", place.path);
    if (place.mustBeFolder && has(OpenFlag.create)) throw systemError("EISDIR", place.path);
    const file = await openRegular(context, place, systemFlags, context.policy.allowedMode(attributes.mode));
    return { kind: "file", place, file, isWritable, appends: has(OpenFlag.append) };
  });
}

/** Opens only a regular file or /dev/null. Merely opening a device can act on it, and a FIFO would never answer. */
export function openRegular(context: Context, place: Place, flags: number, mode?: number): Promise<FileHandle> {
  const isNull = place.path === "/dev/null";
  const check = (stats: Stats | BigIntStats): void => {
    requireRegular(stats, place.path);
    if (flags & (constants.O_WRONLY | constants.O_RDWR | constants.O_TRUNC))
      refuseSetId(context.caller.folder, stats, place.path);
  };
  const work = async (native: SystemPath): Promise<FileHandle> => {
    if (place.stats && !isNull) check(place.stats);
    // These flags and the second look cover whatever has taken the name meanwhile.
    const file = await open(native, flags | constants.O_NONBLOCK | constants.O_NOFOLLOW, mode);
    try {
      if (!isNull) check(await file.stat());
      return file;
    } catch (error) {
      await file.close();
      throw error;
    }
  };
  return context.onEntry(place, work, { discard: (late) => late.close() });
}

async function readAt(context: Context, { place, file }: OpenFile, offset: number, length: number): Promise<Buffer> {
  const buffer = Buffer.allocUnsafe(Math.min(length, MAX_DATA_BYTES));
  const { bytesRead } = await context.onDisk(place, () => file.read(buffer, 0, buffer.length, offset));
  context.totals.bytesRead += bytesRead;
  // A short reply that has to wait must not keep the whole buffer alive.
  return bytesRead === buffer.length ? buffer : Buffer.from(buffer.subarray(0, bytesRead));
}

async function writeAt(context: Context, opened: OpenFile, offset: number, data: Buffer): Promise<void> {
  for (let done = 0; done < data.length;) {
    const position = opened.appends ? null : offset + done;
    const write = () => opened.file.write(data, done, data.length - done, position);
    const { bytesWritten } = await context.onDisk(opened.place, write);
    done += bytesWritten;
    context.totals.bytesWritten += bytesWritten;
  }
}
