import { createRequire } from "node:module";

/** Node's own exit waits for every call on a file, and one on a dead mount never ends. */
export function exitProcess(code: number): never {
  if (process.getActiveResourcesInfo().some((kind) => /^(FSReq|CloseReq|MessagePort)/.test(kind))) {
    try {
      const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
      const library = koffi.load(
        { win32: "msvcrt.dll", darwin: "libSystem.B.dylib" }[process.platform as string] ?? null,
      );
      library.func("void _exit(int)")(code);
    } catch {
      // A service manager takes this for a crash, so it is the second choice.
      process.kill(process.pid, "SIGKILL");
    }
  }
  process.exit(code);
}
