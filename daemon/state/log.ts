import { join } from "node:path";
import { levels, pino } from "pino";
import type { Log } from "../base/log.js";
import { subfolder } from "./folder.js";
import { RotatingFile } from "./rotating-file.js";

/** The daemon's own events. It is never given a request's headers, body or command, so it holds no secrets. */
export function openLog(home: string): Log {
  const msg = "the log was deleted, moved or emptied, and starts again here";
  const file = new RotatingFile(join(home, "logs", "daemon.log"), 2 * 1024 * 1024, 2, {
    prepare: () => subfolder(home, "logs"),
    lossNotice: () => `${JSON.stringify({ level: levels.values.warn, time: new Date().toISOString(), msg })}\n`,
  });
  return pino({ base: null, timestamp: pino.stdTimeFunctions.isoTime }, file);
}
