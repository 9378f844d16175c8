import { hasCallsRunning } from "./disk.js";
import { openCLibrary } from "./ffi.js";

/** Node's own exit waits for every call on a file, and one on a dead mount never ends. */
export function exitProcess(code: number): never {
  if (
    hasCallsRunning() ||
    process.getActiveResourcesInfo().some((kind) => /^(FSReq|CloseReq|MessagePort)/.test(kind))
  ) {
    try {
      openCLibrary().library.func("void _exit(int)")(code);
    } catch {
      // A service manager takes this for a crash, so it is the second choice.
      process.kill(process.pid, "SIGKILL");
    }
  }
  process.exit(code);
}
