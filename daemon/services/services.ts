import type { Log } from "../state/log.js";
import { Launcher } from "./launcher.js";

/** The work that this machine offers. */
export class Services {
  readonly launcher: Launcher;

  constructor(log: Log) {
    this.launcher = new Launcher(log);
  }
}
