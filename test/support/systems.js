// Which whole test files can run on which system. A single case says what it needs with needs.js.
import { sep } from "node:path";

/** Any other file is taken to type commands for a Unix shell, or to rely on its modes, links and signals. */
const RUNS_ON_WINDOWS = ["test/certs/", "test/windows/"];

/** Why `file`, a path from the project's root, is skipped here; undefined when it runs. */
export function whySkipped(file) {
  const path = file.replaceAll(sep, "/");
  if (process.platform === "win32")
    return RUNS_ON_WINDOWS.some((start) => path.startsWith(start)) ? undefined : "needs a Unix system";
  return undefined;
}
