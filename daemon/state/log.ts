import { join } from "node:path";
import { pino, type Logger } from "pino";
import { subfolder } from "./folder.js";
import { RotatingFile } from "./rotating-file.js";

export type Log = Pick<Logger, "info" | "warn" | "error">;

/** The daemon's own events. It is never given a request's headers, body or command, so it holds no secrets. */
export function openLog(home: string): Log {
  const file = new RotatingFile(join(subfolder(home, "logs"), "daemon.log"), 2 * 1024 * 1024, 2);
  return pino({ base: null, timestamp: pino.stdTimeFunctions.isoTime }, file);
}
