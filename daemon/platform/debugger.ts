import { createRequire } from "node:module";
import { ignore } from "../base/async.js";

/**
 * At SIGUSR1 Node opens its debugger on a loopback port, where any user of the machine may run code as this one. rsync
 * sends that signal to its remote shell at every error. So each of mesh's processes calls this first.
 */
export function refuseDebugger(): void {
  process.on("SIGUSR1", ignore);
  const wasAskedFor = [...process.execArgv, process.env.NODE_OPTIONS].join(" ").includes("--inspect");
  if (wasAskedFor || !process.features.inspector) return;
  // The signal may have come while Node was starting.
  const inspector = createRequire(import.meta.url)("node:inspector") as typeof import("node:inspector");
  if (inspector.url()) inspector.close();
}
