/** Small files whose loss or absence is no failure. */
import { readFileSync } from "node:fs";

/** A file that a keeper or the daemon wrote whole; undefined when it is missing or unreadable. */
export function readNote<Note>(path: string): Note | undefined {
  try {
    return JSON.parse(readFileSync(path, "utf8")) as Note;
  } catch {
    return undefined;
  }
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
