/**
 * The requests that change nothing and open no file. Those about one named path need either capability, since no client
 * uploads without them.
 */
import { lstat, readlink, statfs } from "node:fs/promises";
import { dirname } from "node:path";
import { systemError } from "../../../base/errors.js";
import { fromBytes } from "../../../platform/byte-paths.js";
import { readAccounts, type Accounts } from "./accounts.js";
import { attributeFields, listingPrefix, type FileFacts } from "./attributes.js";
import type { Context } from "./context.js";
import { DRIVE_LIST_FACTS, listDrives, listFolder, type Entry } from "./listing.js";
import { encodeFields, type Field, type Reply } from "./packets.js";
import type { Place, Purpose } from "./path-policy.js";
import { END, extended, oneName, ReplyType, type Handlers } from "./replies.js";

type Lookup = "stat" | "lstat" | "fstat" | "realpath" | "expandPath" | "homeDirectory" | "statvfs" | "fstatvfs";

/** A confined guest sees numbers, since the lists of accounts are outside its folder. */
const NO_ACCOUNTS: Accounts = { users: new Map(), groups: new Map() };
const HOME = Buffer.from(".");
/** Node does not report it, and nearly every file system has this one. */
const MAX_NAME_BYTES = 255n;

export function lookupHandlers(context: Context): Handlers<Lookup> {
  const { policy, handles } = context;

  async function stat(name: Buffer, purpose: Purpose): Promise<Reply> {
    if (policy.isDriveList(name)) return attributes(DRIVE_LIST_FACTS);
    const place = await policy.resolve(name, purpose);
    return attributes(await context.onEntry(place, (native) => lstat(native)));
  }

  /** Only the last name may be missing. */
  async function realPath(name: Buffer): Promise<Reply> {
    if (policy.isDriveList(name)) return oneName("/");
    const { path, exists } = await policy.resolve(name.length > 0 ? name : HOME, "target");
    if (!exists && !(await policy.resolve(policy.spell(dirname(path)), "target")).exists)
      throw systemError("ENOENT", path);
    return oneName(policy.spell(path));
  }

  async function space(place: Place): Promise<Reply> {
    const { bsize, blocks, bfree, bavail, files, ffree } = await context.onTarget(place, (native) =>
      statfs(native, { bigint: true }),
    );
    return extended(
      bsize,
      bsize,
      blocks,
      bfree,
      bavail,
      files,
      ffree,
      ffree,
      place.stats?.dev ?? 0n,
      0n,
      MAX_NAME_BYTES,
    );
  }

  return {
    stat: ({ path }) => stat(path, "target"),
    lstat: ({ path }) => stat(path, "link"),
    async fstat({ handle }) {
      const { place, file } = handles.file(handle);
      return attributes(await context.onDisk(place, () => file.stat()));
    },
    realpath: ({ path }) => realPath(path),
    expandPath: ({ path }) => realPath(policy.expandHome(path)),
    homeDirectory: ({ user }) => realPath(policy.expandHome(Buffer.from(`~${user}`))),
    statvfs: async ({ path }) => space(await policy.resolve(path, "target")),
    fstatvfs: ({ handle }) => space(handles.file(handle).place),
  };
}

export function listingHandlers(
  context: Context,
  user: string,
): Handlers<"opendir" | "readdir" | "readlink" | "namesById"> {
  const { policy, handles, caller } = context;
  let accounts: Promise<Accounts> | undefined;
  const knownAccounts = (): Promise<Accounts> =>
    (accounts ??= caller.folder === undefined ? readAccounts(user) : Promise.resolve(NO_ACCOUNTS));

  return {
    opendir: ({ path }) =>
      handles.add(async () => {
        context.require("files.read");
        const listing = policy.isDriveList(path)
          ? listDrives(caller)
          : await listFolder(await policy.resolve(path, "target"), policy, caller);
        context.totals.foldersListed++;
        return { kind: "folder", listing };
      }),

    async readdir({ handle }) {
      const listing = handles.folder(handle);
      let entries: Entry[] | undefined;
      // Clients take an empty batch for the end.
      do entries = await listing.next();
      while (entries?.length === 0);
      if (!entries) return END;
      const known = await knownAccounts();
      return { type: ReplyType.name, fields: [entries.length, ...entries.flatMap((one) => entryFields(one, known))] };
    },

    async readlink({ path }) {
      context.require("files.read");
      const place = await policy.resolve(path, "link");
      return oneName(policy.spell(fromBytes(await context.onEntry(place, (native) => readlink(native, "buffer")))));
    },

    async namesById(ids) {
      const { users, groups } = await knownAccounts();
      return extended(
        encodeFields(ids.users.map((id) => users.get(id) ?? "")),
        encodeFields(ids.groups.map((id) => groups.get(id) ?? "")),
      );
    },
  };
}

function attributes(facts: FileFacts): Reply {
  return { type: ReplyType.attributes, fields: attributeFields(facts) };
}

function entryFields({ name, facts }: Entry, { users, groups }: Accounts): Field[] {
  if (!facts) return [name, name, 0];
  const prefix = listingPrefix(facts, users.get(facts.uid) ?? `${facts.uid}`, groups.get(facts.gid) ?? `${facts.gid}`);
  return [name, Buffer.concat([Buffer.from(prefix), name]), ...attributeFields(facts)];
}
