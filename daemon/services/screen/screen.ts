import type { Launcher } from "../launcher.js";

export class Screen {
  constructor(_home: string, _launcher: Launcher) {}

  /** Why a screenshot would not work now, with what to do about it; undefined when it would. */
  problem(): Promise<string | undefined> {
    return Promise.resolve("Screen sharing is off.");
  }
}
