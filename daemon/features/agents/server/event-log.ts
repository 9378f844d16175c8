/** A helper's events, one JSON object a line, in small files named for their first event. The oldest give way. */
import { appendFileSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { errnoOf, MeshError, messageOf } from "../../../base/errors.js";
import type { HelperEvent } from "../api.js";
import { AGENT_LIMITS } from "../limits.js";
import { unavailable } from "./folder.js";

/** A reader takes in a whole file, even for its last event. */
const SEGMENT_BYTES = 128 * 1024;

export type NewEvent = Omit<HelperEvent, "sequence" | "time">;

interface Tail {
  /** Each file's first sequence number. */
  segments: number[];
  last: number;
  bytes: number;
  isTorn: boolean;
}

export class EventLog {
  #loaded: Tail | undefined;

  constructor(private readonly folder: string) {}

  get last(): number {
    return this.#tail.last;
  }

  get dropped(): number {
    return (this.#tail.segments[0] ?? 1) - 1;
  }

  /** Returns the bytes that it took. */
  append(event: NewEvent): number {
    const tail = this.#tail;
    const sequence = tail.last + 1;
    if (tail.segments.length === 0 || tail.bytes >= SEGMENT_BYTES) {
      tail.segments.push(sequence);
      tail.bytes = 0;
    }
    // After a torn line, a newline first keeps this one whole.
    const line = `${tail.isTorn ? "\n" : ""}${JSON.stringify({ sequence, time: new Date().toISOString(), ...event })}\n`;
    try {
      tail.isTorn = true;
      appendFileSync(this.#path(tail.segments.at(-1)), line, { mode: 0o600 });
      tail.isTorn = false;
      while (tail.segments.length * SEGMENT_BYTES > AGENT_LIMITS.storedBytes)
        rmSync(this.#path(tail.segments.shift()), { force: true });
    } catch (error) {
      throw new MeshError("persist_failed", `Could not store the helper's events: ${messageOf(error)}.`);
    }
    const bytes = Buffer.byteLength(line);
    tail.last = sequence;
    tail.bytes += bytes;
    return bytes;
  }

  /** The events after `since`, up to and with `until`. */
  async *between(since: number, until: number, isBackwards: boolean): AsyncGenerator<HelperEvent> {
    const segments = this.#tail.segments.filter(
      (first, index, all) => first <= until && (all[index + 1] ?? Infinity) > since + 1,
    );
    for (const first of isBackwards ? segments.reverse() : segments) {
      const text = await readFile(this.#path(first), "utf8").catch((error: unknown) => {
        if (errnoOf(error) === "ENOENT") return "";
        throw unavailable(error);
      });
      const events = parseLines(text).filter(({ sequence }) => sequence > since && sequence <= until);
      yield* isBackwards ? events.reverse() : events;
    }
  }

  get #tail(): Tail {
    try {
      this.#loaded ??= this.#load();
      return this.#loaded;
    } catch (error) {
      throw unavailable(error);
    }
  }

  #load(): Tail {
    const segments = readdirSync(this.folder)
      .flatMap((name) => /^events\.(\d+)$/.exec(name)?.[1] ?? [])
      .map(Number)
      .sort((a, b) => a - b);
    const newest = segments.at(-1);
    const text = newest === undefined ? "" : readFileSync(this.#path(newest), "utf8");
    const last = parseLines(text).at(-1)?.sequence ?? (newest ?? 1) - 1;
    return { segments, last, bytes: Buffer.byteLength(text), isTorn: text !== "" && !text.endsWith("\n") };
  }

  #path(first: number | undefined): string {
    return join(this.folder, `events.${first}`);
  }
}

function parseLines(text: string): HelperEvent[] {
  return text.split("\n").flatMap((line) => {
    try {
      const event = JSON.parse(line) as HelperEvent;
      return Number.isInteger(event.sequence) ? event : [];
    } catch {
      return [];
    }
  });
}
