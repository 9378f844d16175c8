/** Copies a file's ACL and extended attributes, which Node has no calls for. Every call runs off the main thread. */
import { promisify } from "node:util";
import type { LibraryHandle } from "koffi";
import { openCLibrary } from "./ffi.js";

type Path = string | Buffer;
type Call<Result> = (...values: unknown[]) => Promise<Result>;
type Copy = (from: Buffer, to: Buffer) => Promise<void>;

/** Linux's limit on a value, and on the list of names. */
const MAX_ATTRIBUTE_BYTES = 64 * 1024;
/** These describe the old content, so the kernel too drops or renews them at a write. */
const BOUND_TO_CONTENT = new Set(["security.capability", "security.ima", "security.evm"]);
const DARWIN = { ACL_TYPE_EXTENDED: 0x100, COPYFILE_XATTR: 1 << 2, COPYFILE_NOFOLLOW: 3 << 18 } as const;

let copy: Copy | undefined;

/** Gives `to` the ACL and attributes of `from`, and no others. False when that cannot be done or cannot be known. */
export async function copyAttributes(from: Path, to: Path): Promise<boolean> {
  if (process.platform !== "linux" && process.platform !== "darwin") return false;
  try {
    copy ??= (process.platform === "linux" ? onLinux : onDarwin)(openCLibrary().library);
    await copy(cString(from), cString(to));
    return true;
  } catch {
    return false;
  }
}

/** An ACL is one of the attributes here. */
function onLinux(library: LibraryHandle): Copy {
  const list = bind(library, "intptr_t llistxattr(void *path, void *names, size_t size)");
  const get = bind(library, "intptr_t lgetxattr(void *path, void *name, void *value, size_t size)");
  const set = bind(library, "int lsetxattr(void *path, void *name, void *value, size_t size, int flags)");
  const remove = bind(library, "int lremovexattr(void *path, void *name)");
  // Names are bytes, which Latin-1 keeps.
  const nameBytes = (name: string): Buffer => Buffer.from(`${name}\0`, "latin1");

  async function read(path: Buffer): Promise<Map<string, Buffer>> {
    const space = Buffer.allocUnsafe(MAX_ATTRIBUTE_BYTES);
    const names = space.toString("latin1", 0, await list(path, space, space.length)).split("\0");
    const found = new Map<string, Buffer>();
    for (const name of names.filter((name) => name !== "" && !BOUND_TO_CONTENT.has(name))) {
      const length = await get(path, nameBytes(name), space, space.length);
      found.set(name, Buffer.from(space.subarray(0, length)));
    }
    return found;
  }

  return async (from, to) => {
    const wanted = await read(from);
    // A new file has inherited its folder's default ACL.
    const present = await read(to);
    for (const name of present.keys()) if (!wanted.has(name)) await remove(to, nameBytes(name));
    for (const [name, value] of wanted) {
      if (!present.get(name)?.equals(value)) await set(to, nameBytes(name), value, value.length, 0);
    }
  };
}

/** copyfile would merge an ACL with the inherited one, so a file with either is left to be written in place. */
function onDarwin(library: LibraryHandle): Copy {
  const getAcl = promisify(library.func("void *acl_get_link_np(void *path, int type)").async) as Call<unknown>;
  const freeAcl = bind(library, "int acl_free(void *acl)");
  const copyFile = bind(library, "int copyfile(void *from, void *to, void *state, uint32_t flags)");
  return async (from, to) => {
    for (const path of [from, to]) {
      const acl = await getAcl(path, DARWIN.ACL_TYPE_EXTENDED);
      if (!acl) continue;
      await freeAcl(acl);
      throw new Error("The file has an ACL.");
    }
    await copyFile(from, to, null, DARWIN.COPYFILE_XATTR | DARWIN.COPYFILE_NOFOLLOW);
  };
}

/** A function whose negative result is a failure. */
function bind(library: LibraryHandle, prototype: string): Call<number> {
  const call = promisify(library.func(prototype).async) as Call<number>;
  return async (...values) => {
    const result = await call(...values);
    if (result < 0) throw new Error(`${prototype} failed.`);
    return result;
  };
}

function cString(path: Path): Buffer {
  return Buffer.concat([Buffer.from(path), Buffer.of(0)]);
}
