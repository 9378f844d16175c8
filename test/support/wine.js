// Where scripts/test-windows.mjs keeps Windows' programs, and how Wine is to run them.
import { join } from "node:path";

export function wineFolders(cache) {
  return { programs: join(cache, "programs"), app: join(cache, "app"), prefix: join(cache, "prefix") };
}

export function wineVariables(cache) {
  return {
    WINEPREFIX: wineFolders(cache).prefix,
    WINEDEBUG: "-all",
    // explorer.exe would be started by the first PowerShell, and hold its output open for ever.
    WINEDLLOVERRIDES: "explorer.exe,mshtml,winemenubuilder.exe,winedbg.exe=d",
    LANG: "C.UTF-8",
  };
}
