// Which whole test files can run on which system. A single case says what it needs with needs.js.
import { sep } from "node:path";

/** Any other file is taken to type commands for a Unix shell, or to rely on its modes, links and signals. */
const RUNS_ON_WINDOWS = [
  "test/certs/",
  "test/windows/",
  "test/contract-breaks.test.js",
  "test/harness.test.js",
  ...["arguments", "frames", "patterns", "sftp", "ssh", "text", "trust"].map((name) => `test/parsers/${name}.test.js`),
  ...[
    "closed-stream",
    "dialling",
    "heartbeat",
    "kept-forwards",
    "lane",
    "naming",
    "platform/systems",
    "settings",
    "stream",
    "tags",
  ].map((name) => `test/daemon/${name}.test.js`),
];

/** These set up with GNU's tools, with names that are not UTF-8, or with namespaces. */
const NEEDS_LINUX = ["test/cli/copy.test.js", "test/full/", "test/lab/"];

/** Why `file`, a path from the project's root, is skipped here; undefined when it runs. */
export function whySkipped(file) {
  const isAmong = (paths) => paths.some((path) => file.replaceAll(sep, "/").startsWith(path));
  if (process.platform === "win32") return isAmong(RUNS_ON_WINDOWS) ? undefined : "needs a Unix system";
  return process.platform !== "linux" && isAmong(NEEDS_LINUX) ? "needs Linux" : undefined;
}
