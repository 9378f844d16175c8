/** Small files whose loss or absence is no failure. */
import { readFileSync } from "node:fs";
import { orUndefined } from "../base/errors.js";

/** A file that a supervisor or the daemon wrote whole; undefined when it is missing or unreadable. */
export function readNote<Note>(path: string): Note | undefined {
  return orUndefined(() => JSON.parse(readFileSync(path, "utf8")) as Note);
}

/** For a write that a full disk may refuse. Returns whether it worked. */
export function attempt(action: () => void): boolean {
  try {
    action();
    return true;
  } catch {
    return false;
  }
}
