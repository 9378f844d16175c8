import { lstatSync, readdirSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";

/** A file system commits together the syncs that wait together. */
const AT_ONCE = 32;

/** Resolves when the file or folder at `top`, with all that is in it, would survive a power cut. Links are not followed. */
export async function flush(top: string): Promise<void> {
  const paths = pathsIn(top);
  async function work(): Promise<void> {
    for (const path of paths) {
      const handle = await open(path, "r");
      await handle.sync().finally(() => handle.close());
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}

function* pathsIn(path: string): Generator<string> {
  const stat = lstatSync(path);
  if (stat.isDirectory()) for (const name of readdirSync(path)) yield* pathsIn(join(path, name));
  if (!stat.isSymbolicLink()) yield path;
}
