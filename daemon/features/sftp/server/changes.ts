/** The requests that change names and attributes. Each needs files.write, and is audited. */
import { constants } from "node:fs";
import * as fs from "node:fs/promises";
import { errnoOf, systemError } from "../../../base/errors.js";
import { renameWithRetry } from "../../../platform/busy-files.js";
import type { SystemPath } from "../../../platform/confinement.js";
import type { Attributes } from "./attributes.js";
import type { Context } from "./context.js";
import { openRegular } from "./open-files.js";
import type { Reply } from "./packets.js";
import type { Place, Purpose } from "./path-policy.js";
import { OK, type Handlers } from "./replies.js";
import type { Arguments } from "./requests.js";

type NameChange = "mkdir" | "rmdir" | "remove" | "rename" | "posixRename" | "symlink" | "hardlink";
type AttributeChange = "setstat" | "lsetstat" | "fsetstat";

/** A place, and its name for a system call. */
type Named = Place & { native: SystemPath };

/** The calls that set attributes, on a path or on an open file. */
type Settable = Pick<fs.FileHandle, "truncate" | "chmod" | "utimes" | "chown">;

export function changeHandlers(context: Context): Handlers<NameChange | AttributeChange> {
  const { policy, handles } = context;
  const allowed = (attributes: Attributes): Attributes => ({
    ...attributes,
    mode: policy.allowedMode(attributes.mode),
  });
  const toMake = (name: Buffer): Promise<Place> => policy.resolve(name, "entry");
  const toUnlink = (name: Buffer): Promise<Place> => policy.resolveToUnlink(name);

  function change(action: string, detail: Record<string, unknown>, work: () => Promise<unknown>): Promise<Reply> {
    return context.audited(action, detail, async () => {
      context.require("files.write");
      await work();
      return OK;
    });
  }

  function changeAt(
    action: string,
    name: Buffer,
    resolve: (name: Buffer) => Promise<Place>,
    work: (path: SystemPath) => Promise<unknown>,
    more: Record<string, unknown> = {},
  ): Promise<Reply> {
    const detail = { path: name.toString(), ...more };
    return change(action, detail, async () => {
      const place = await resolve(name);
      detail.path = place.path;
      await context.onEntry(place, work);
    });
  }

  function changeBetween(
    action: string,
    { from, to }: Arguments<"rename">,
    resolveSource: (name: Buffer) => Promise<Place>,
    work: (source: Named, target: Named) => Promise<unknown>,
  ): Promise<Reply> {
    const detail = { path: from.toString(), to: to.toString() };
    return change(action, detail, async () => {
      const source = await resolveSource(from);
      const target = await toUnlink(to);
      detail.path = source.path;
      detail.to = target.path;
      if (target.mustBeFolder && !source.stats?.isDirectory()) throw systemError("ENOTDIR", target.path);
      await context.onEntry(target, (to) =>
        context.confined("entry", source, (from) => work({ ...source, native: from }, { ...target, native: to })),
      );
    });
  }

  function setAtPath({ path, attributes }: Arguments<"setstat">, purpose: Purpose): Promise<Reply> {
    const detail = { path: path.toString(), set: namesOf(attributes) };
    return change("file.attributes", detail, async () => {
      const place = await policy.resolve(path, purpose);
      detail.path = place.path;
      await setAttributes(atPath(context, place), allowed(attributes));
    });
  }

  return {
    mkdir: ({ path, attributes }) =>
      changeAt("file.mkdir", path, toMake, (native) => fs.mkdir(native, attributes.mode)),
    rmdir: ({ path }) => changeAt("file.remove", path, toUnlink, (native) => fs.rmdir(native)),
    remove: ({ path }) => changeAt("file.remove", path, toUnlink, (native) => fs.unlink(native)),
    symlink: ({ target, path }) =>
      changeAt("file.symlink", path, toMake, (native) => fs.symlink(policy.linkText(target), native), {
        target: target.toString(),
      }),
    rename: (names) => changeBetween("file.rename", names, toUnlink, renameWithoutReplacing),
    posixRename: (names) =>
      changeBetween("file.rename", names, toUnlink, (from, to) => renameWithRetry(from.native, to.native)),
    hardlink: (names) =>
      changeBetween(
        "file.link",
        names,
        // Only Linux links to a symbolic link itself. Elsewhere it is followed, and so must be checked.
        (name) => policy.resolve(name, process.platform === "linux" ? "link" : "target"),
        (from, to) => fs.link(from.native, to.native),
      ),
    setstat: (request) => setAtPath(request, "target"),
    lsetstat: (request) => setAtPath(request, "link"),

    async fsetstat({ handle, attributes }) {
      const { place, file, isWritable } = handles.file(handle);
      const set = (): Promise<void> => setAttributes(throughFile(context, place, file), allowed(attributes));
      if (!isWritable) return change("file.attributes", { path: place.path, set: namesOf(attributes) }, set);
      // Its opening was authorized and audited as a change.
      await set();
      return OK;
    },
  };
}

/** A new link fails if the name is taken, with no moment between the look and the change. Only files can have one. */
async function renameWithoutReplacing(from: Named, to: Named): Promise<void> {
  if (to.exists && from.exists) throw systemError("EEXIST", to.path);
  if (!from.stats?.isFile()) return renameWithRetry(from.native, to.native);
  try {
    await fs.link(from.native, to.native);
  } catch (error) {
    if (errnoOf(error) === "EEXIST") throw error;
    return renameWithRetry(from.native, to.native);
  }
  try {
    await fs.unlink(from.native);
  } catch (error) {
    await fs.unlink(to.native);
    throw error;
  }
}

function namesOf(attributes: Attributes): string {
  return Object.entries(attributes)
    .flatMap(([name, value]) => (value === undefined ? [] : name))
    .join();
}

/** As in OpenSSH, each is tried even if one before it has failed. */
async function setAttributes(target: Settable, { size, mode, times, owner }: Attributes): Promise<void> {
  const failures: unknown[] = [];
  const keep = (error: unknown): number => failures.push(error);
  if (size !== undefined) await target.truncate(size).catch(keep);
  if (mode !== undefined) await target.chmod(mode).catch(keep);
  if (times) await target.utimes(times.accessed, times.modified).catch(keep);
  if (owner) await target.chown(owner.uid, owner.gid).catch(keep);
  if (failures.length > 0) throw failures[0];
}

function throughFile(context: Context, place: Place, file: fs.FileHandle): Settable {
  return {
    truncate: (size) => context.onDisk(place, () => file.truncate(size)),
    chmod: (mode) => context.onDisk(place, () => file.chmod(mode)),
    utimes: (accessed, modified) => context.onDisk(place, () => file.utimes(accessed, modified)),
    chown: (uid, gid) => context.onDisk(place, () => file.chown(uid, gid)),
  };
}

/** None of these follows a link, since what it leads to has not been checked. */
function atPath(context: Context, place: Place): Settable {
  const { path, stats } = place;
  return {
    async truncate(size) {
      const file = await openRegular(context, place, constants.O_WRONLY);
      await context.onDisk(place, () => file.truncate(size).finally(() => file.close()));
    },
    async chmod(mode) {
      if (stats?.isSymbolicLink()) throw systemError("ENOTSUP", path);
      await context.onTarget(place, (native) => fs.chmod(native, mode));
    },
    utimes: (accessed, modified) => context.onEntry(place, (native) => fs.lutimes(native, accessed, modified)),
    chown: (uid, gid) => context.onEntry(place, (native) => fs.lchown(native, uid, gid)),
  };
}
