/** SFTP's replies, and which status a failure has. */
import { errnoOf, MeshError } from "../../../base/errors.js";
import { fileError } from "../../../platform/file-errors.js";
import type { Field, Reply } from "./packets.js";
import type { Arguments, RequestName } from "./requests.js";

export const ReplyType = {
  version: 2,
  status: 101,
  handle: 102,
  data: 103,
  name: 104,
  attributes: 105,
  extended: 201,
} as const;

const Status = { ok: 0, end: 1, noSuchFile: 2, denied: 3, failure: 4, badMessage: 5, unsupported: 8 } as const;

/** By the code of a system error, as OpenSSH maps them, or of a `MeshError`. */
const STATUSES: Record<string, number> = {
  ENOENT: Status.noSuchFile,
  ENOTDIR: Status.noSuchFile,
  EBADF: Status.noSuchFile,
  ELOOP: Status.noSuchFile,
  EPERM: Status.denied,
  EACCES: Status.denied,
  ENAMETOOLONG: Status.badMessage,
  EINVAL: Status.badMessage,
  ENOSYS: Status.unsupported,
  capability_denied: Status.denied,
  path_protected: Status.denied,
  invalid_argument: Status.badMessage,
};

export type Handlers<Names extends RequestName> = {
  [Name in Names]: (args: Arguments<Name>) => Reply | Promise<Reply>;
};

function status(code: number, text: string): Reply {
  return { type: ReplyType.status, fields: [code, text, ""] };
}

export const OK = status(Status.ok, "Success");
export const END = status(Status.end, "End of file");
export const UNSUPPORTED = status(Status.unsupported, "Operation unsupported");

export function failure(error: unknown): Reply {
  return status(STATUSES[errnoOf(error) ?? ""] ?? Status.failure, describe(error).message);
}

export function describe(error: unknown): MeshError {
  return fileError(error, (error as NodeJS.ErrnoException).path ?? "The file");
}

/** A list of one name, with no attributes. */
export function oneName(name: string | Buffer): Reply {
  return { type: ReplyType.name, fields: [1, name, name, 0] };
}

export function extended(...fields: Field[]): Reply {
  return { type: ReplyType.extended, fields };
}
