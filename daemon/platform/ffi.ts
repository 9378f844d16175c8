import { createRequire } from "node:module";
import type { LibraryHandle } from "koffi";

const C_LIBRARIES: Partial<Record<NodeJS.Platform, string>> = { win32: "msvcrt.dll", darwin: "libSystem.B.dylib" };

/** Throws when koffi, an optional package, is not installed. */
export function loadKoffi(): typeof import("koffi") {
  return createRequire(import.meta.url)("koffi") as typeof import("koffi");
}

/** Opens the system's C library. */
export function openCLibrary(): { library: LibraryHandle; errno: () => number } {
  const koffi = loadKoffi();
  return { library: koffi.load(C_LIBRARIES[process.platform] ?? null), errno: koffi.errno };
}
