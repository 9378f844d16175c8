/** Parses the requests of SFTP version 3, and those of the extensions in OpenSSH's PROTOCOL file. */
import { readAttributes } from "./attributes.js";
import { FieldReader, malformed } from "./packets.js";

export const OpenFlag = { read: 1, write: 2, append: 4, create: 8, truncate: 16, exclusive: 32 } as const;

const MAX_IDS = 1024;

const path = (fields: FieldReader) => ({ path: fields.string() });
const handle = (fields: FieldReader) => ({ handle: fields.string().toString("latin1") });
const pathAndAttributes = (fields: FieldReader) => ({ ...path(fields), attributes: readAttributes(fields) });
const twoPaths = (fields: FieldReader) => ({ from: fields.string(), to: fields.string() });
const nothing = () => ({});

function ids(fields: FieldReader): number[] {
  const bytes = fields.string();
  if (bytes.length % 4 !== 0 || bytes.length > 4 * MAX_IDS) throw malformed(`has no list of at most ${MAX_IDS} ids`);
  return Array.from({ length: bytes.length / 4 }, (_, index) => bytes.readUInt32BE(4 * index));
}

const PARSERS = {
  init: nothing,
  open: (fields: FieldReader) => ({ ...path(fields), flags: fields.uint32(), attributes: readAttributes(fields) }),
  close: handle,
  read: (fields: FieldReader) => ({ ...handle(fields), offset: fields.uint64(), length: fields.uint32() }),
  write: (fields: FieldReader) => ({ ...handle(fields), offset: fields.uint64(), data: fields.string() }),
  lstat: path,
  fstat: handle,
  setstat: pathAndAttributes,
  fsetstat: (fields: FieldReader) => ({ ...handle(fields), attributes: readAttributes(fields) }),
  opendir: path,
  readdir: handle,
  remove: path,
  mkdir: pathAndAttributes,
  rmdir: path,
  realpath: path,
  stat: path,
  rename: twoPaths,
  readlink: path,
  // OpenSSH has these two the other way round from the draft, and every client follows it.
  symlink: (fields: FieldReader) => ({ target: fields.string(), ...path(fields) }),
  posixRename: twoPaths,
  statvfs: path,
  fstatvfs: handle,
  hardlink: twoPaths,
  fsync: handle,
  lsetstat: pathAndAttributes,
  limits: nothing,
  expandPath: path,
  copyData: (fields: FieldReader) => ({
    from: { ...handle(fields), offset: fields.uint64() },
    length: fields.uint64(),
    to: { ...handle(fields), offset: fields.uint64() },
  }),
  homeDirectory: (fields: FieldReader) => ({ user: fields.string().toString() }),
  namesById: (fields: FieldReader) => ({ users: ids(fields), groups: ids(fields) }),
  unsupported: nothing,
};

export type RequestName = keyof typeof PARSERS;
export type Arguments<Name extends RequestName> = ReturnType<(typeof PARSERS)[Name]>;
export type Request = { [Name in RequestName]: { name: Name; args: Arguments<Name> } }[RequestName];

const TYPES: Record<number, RequestName> = {
  1: "init",
  3: "open",
  4: "close",
  5: "read",
  6: "write",
  7: "lstat",
  8: "fstat",
  9: "setstat",
  10: "fsetstat",
  11: "opendir",
  12: "readdir",
  13: "remove",
  14: "mkdir",
  15: "rmdir",
  16: "realpath",
  17: "stat",
  18: "rename",
  19: "readlink",
  20: "symlink",
};
const EXTENDED_TYPE = 200;

export const EXTENSIONS = new Map<string, { name: RequestName; version: string }>([
  ["posix-rename@openssh.com", { name: "posixRename", version: "1" }],
  ["statvfs@openssh.com", { name: "statvfs", version: "2" }],
  ["fstatvfs@openssh.com", { name: "fstatvfs", version: "2" }],
  ["hardlink@openssh.com", { name: "hardlink", version: "1" }],
  ["fsync@openssh.com", { name: "fsync", version: "1" }],
  ["lsetstat@openssh.com", { name: "lsetstat", version: "1" }],
  ["limits@openssh.com", { name: "limits", version: "1" }],
  ["expand-path@openssh.com", { name: "expandPath", version: "1" }],
  ["copy-data", { name: "copyData", version: "1" }],
  ["home-directory", { name: "homeDirectory", version: "1" }],
  ["users-groups-by-id@openssh.com", { name: "namesById", version: "1" }],
]);

/** Every packet from `PacketReader` has one. In `init` its place holds the client's version. */
export function idOf(packet: Buffer): number {
  return packet.readUInt32BE(1);
}

export function parseRequest(packet: Buffer): Request {
  const fields = new FieldReader(packet);
  const type = fields.byte();
  fields.uint32();
  const known = type === EXTENDED_TYPE ? EXTENSIONS.get(fields.string().toString("latin1"))?.name : TYPES[type];
  const name = known ?? "unsupported";
  return { name, args: PARSERS[name](fields) } as Request;
}
