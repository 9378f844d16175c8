/** A quick look for an ACL or extended attributes. It waits for the disk, so it is not for the main thread. */
import { createRequire } from "node:module";
import { constants } from "node:os";

type Look = (path: Buffer) => boolean;

/** Linux's limit on the list of names. */
const MAX_LIST_BYTES = 64 * 1024;
const DARWIN_ACL_TYPE_EXTENDED = 0x100;

let look: Look | undefined;

/** True also where it cannot be known. */
export function mayHaveAttributes(path: Buffer): boolean {
  look ??= load();
  return look(Buffer.concat([path, Buffer.of(0)]));
}

function load(): Look {
  try {
    if (process.platform !== "linux" && process.platform !== "darwin") return () => true;
    const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
    return process.platform === "linux" ? onLinux(koffi) : onDarwin(koffi);
  } catch {
    return () => true;
  }
}

function onLinux(koffi: typeof import("koffi")): Look {
  const list = koffi.load(null).func("intptr_t llistxattr(void *path, void *names, size_t size)");
  const space = Buffer.allocUnsafe(MAX_LIST_BYTES);
  return (path) => {
    const length = list(path, space, space.length) as number;
    if (length < 0) return koffi.errno() !== constants.errno.ENOTSUP;
    // A security module labels every file.
    const names = space.toString("latin1", 0, length).split("\0");
    return names.some((name) => name !== "" && !name.startsWith("security."));
  };
}

/** Most files have attributes here, which the system adds by itself, so only an ACL counts. */
function onDarwin(koffi: typeof import("koffi")): Look {
  const library = koffi.load("libSystem.B.dylib");
  const getAcl = library.func("void *acl_get_link_np(void *path, int type)");
  const freeAcl = library.func("int acl_free(void *acl)");
  return (path) => {
    const acl: unknown = getAcl(path, DARWIN_ACL_TYPE_EXTENDED);
    if (acl) freeAcl(acl);
    return Boolean(acl);
  };
}
