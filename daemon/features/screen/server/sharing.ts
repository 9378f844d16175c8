import { rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { MeshError, messageOf } from "../../../base/errors.js";
import { Time } from "../../../base/schemas.js";
import { formatAgo } from "../../../base/text.js";
import { readJson } from "../../../state/read.js";
import { replaceJson, syncFolder } from "../../../state/replace.js";
import { Desktop } from "../api.js";

const LASTS_MS = 24 * 3600 * 1000;
const CLOCK_SLACK_MS = 5 * 60 * 1000;
const Consent = z.object({ sharedUntil: Time, desktop: Desktop.optional() });
type Consent = z.infer<typeof Consent>;

/** The owner's consent to screenshots. */
export class Sharing {
  readonly #path: string;

  constructor(private readonly home: string) {
    this.#path = join(home, "screen.json");
  }

  /** Returns when it lapses. */
  start(desktop: Desktop | undefined): string {
    const sharedUntil = new Date(Date.now() + LASTS_MS).toISOString();
    replaceJson(this.#path, { sharedUntil, desktop });
    return sharedUntil;
  }

  stop(): void {
    try {
      rmSync(this.#path, { force: true });
      syncFolder(this.home);
    } catch (error) {
      throw new MeshError("persist_failed", `Could not remove ${this.#path}: ${messageOf(error)}.`);
    }
  }

  /** Throws unless the screen is shared now. */
  require(): Consent {
    const consent = this.#read();
    const left = consent ? Date.parse(consent.sharedUntil) - Date.now() : Infinity;
    // More than a day left means that the clock was put back, which must not stretch the consent.
    if (!consent || left > LASTS_MS + CLOCK_SLACK_MS) throw new MeshError("screen_off", "Screen sharing is off.");
    if (left <= 0)
      throw new MeshError("screen_off", `Screen sharing is off: it lapsed ${formatAgo(consent.sharedUntil)}.`);
    return consent;
  }

  #read(): Consent | undefined {
    try {
      return readJson(this.#path, Consent);
    } catch {
      // A damaged file is no consent, and turning sharing on replaces it.
      return undefined;
    }
  }
}
