/** A synchronous check for an ACL or extended attributes. It waits for the disk, so it is not for the main thread. */
import { constants } from "node:os";
import { orUndefined } from "../base/errors.js";
import { openCLibrary } from "./ffi.js";

type Check = (path: Buffer) => boolean;

/** Linux's limit on the list of names. */
const MAX_LIST_BYTES = 64 * 1024;
const DARWIN_ACL_TYPE_EXTENDED = 0x100;
const CHECKS: Partial<Record<NodeJS.Platform, () => Check>> = { linux: onLinux, darwin: onDarwin };

let check: Check | undefined;

/** Also true when it cannot be determined. */
export function mayHaveAttributes(path: Buffer): boolean {
  check ??= orUndefined(() => CHECKS[process.platform]?.()) ?? (() => true);
  return check(Buffer.concat([path, Buffer.of(0)]));
}

function onLinux(): Check {
  const { library, errno } = openCLibrary();
  const list = library.func("intptr_t llistxattr(void *path, void *names, size_t size)");
  const space = Buffer.allocUnsafe(MAX_LIST_BYTES);
  return (path) => {
    const length = list(path, space, space.length) as number;
    if (length < 0) return errno() !== constants.errno.ENOTSUP;
    // A security module labels every file.
    const names = space.toString("latin1", 0, length).split("\0");
    return names.some((name) => name !== "" && !name.startsWith("security."));
  };
}

/** Most files have attributes here, which the system adds by itself, so only an ACL counts. */
function onDarwin(): Check {
  const { library } = openCLibrary();
  const getAcl = library.func("void *acl_get_link_np(void *path, int type)");
  const freeAcl = library.func("int acl_free(void *acl)");
  return (path) => {
    const acl: unknown = getAcl(path, DARWIN_ACL_TYPE_EXTENDED);
    if (acl) freeAcl(acl);
    return Boolean(acl);
  };
}
