import { createRequire } from "node:module";
import type { LibraryHandle } from "koffi";

const C_LIBRARIES: Partial<Record<NodeJS.Platform, string>> = { win32: "msvcrt.dll", darwin: "libSystem.B.dylib" };

/** Opens the system's C library. Throws when koffi, an optional package, is not installed. */
export function openCLibrary(): { library: LibraryHandle; errno: () => number } {
  const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
  return { library: koffi.load(C_LIBRARIES[process.platform] ?? null), errno: koffi.errno };
}
