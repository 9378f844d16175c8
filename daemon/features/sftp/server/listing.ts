/** Reads a folder a batch at a time. */
import { constants, type Dir } from "node:fs";
import { lstat, opendir } from "node:fs/promises";
import { join } from "node:path";
import { errnoOf } from "../../../base/errors.js";
import { fromBytes } from "../../../platform/byte-paths.js";
import { onDisk, onEntry, onTarget, type DiskUser } from "../../../platform/disk.js";
import type { FileFacts } from "./attributes.js";
import type { PathPolicy, Place } from "./path-policy.js";

/** With the longest names, a batch fills under half of a packet. */
const BATCH = 100;

export interface Entry {
  name: Buffer;
  /** Undefined for one that does not answer, such as a dead mount. */
  facts: FileFacts | undefined;
}

export interface Listing {
  /** Undefined at the end. */
  next(): Promise<Entry[] | undefined>;
  close(): Promise<void>;
}

export async function listFolder(place: Place, policy: PathPolicy, caller: DiskUser): Promise<Listing> {
  // Node's types lack the encoding that gives names as bytes.
  const options = { encoding: "buffer" as BufferEncoding, bufferSize: BATCH };
  const folder = await onTarget(place.path, (native) => opendir(Buffer.from(native), options), {
    caller,
    discard: (late) => late.close(),
  });
  const dots = [Buffer.from("."), Buffer.from("..")];
  return {
    async next() {
      const names = [...dots.splice(0), ...(await onDisk(place.path, () => readNames(folder), { caller }))];
      if (names.length === 0) return undefined;
      // Its path may lead somewhere else by now.
      const { path } = await policy.resolve(policy.spell(place.path), "target");
      const entries = await Promise.all(names.map((name) => lookAt(name, join(path, fromBytes(name)), caller)));
      return entries.filter((entry) => entry !== undefined);
    },
    close: () => onDisk(place.path, () => folder.close()),
  };
}

async function readNames(folder: Dir): Promise<Buffer[]> {
  const names: Buffer[] = [];
  for (let entry; names.length < BATCH && (entry = await folder.read());) names.push(Buffer.from(entry.name));
  return names;
}

/** Undefined for an entry that has gone. */
async function lookAt(name: Buffer, path: string, caller: DiskUser): Promise<Entry | undefined> {
  try {
    return { name, facts: await onEntry(path, (native) => lstat(native), { caller }) };
  } catch (error) {
    return errnoOf(error) === "ENOENT" ? undefined : { name, facts: undefined };
  }
}

export const DRIVE_LIST_FACTS: FileFacts = {
  mode: constants.S_IFDIR | 0o555,
  size: 0,
  uid: 0,
  gid: 0,
  nlink: 1,
  atimeMs: 0,
  mtimeMs: 0,
};

export function listDrives(caller: DiskUser): Listing {
  const letters = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ"];
  return {
    async next() {
      if (letters.length === 0) return undefined;
      const looks = letters.splice(0).map((letter) => lookAt(Buffer.from(`${letter}:`), `${letter}:\\`, caller));
      return (await Promise.all(looks)).filter((entry): entry is Entry => entry?.facts !== undefined);
    },
    close: () => Promise.resolve(),
  };
}
