import { randomBytes } from "node:crypto";
import { open, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { ignore } from "../base/async.js";
import { replaceContent, syncFolder } from "./replace-content.js";

/** For a settings file that a person looks after. A new one is private, since such files hold tokens. */
export async function writeSettingsFile(path: string, content: string | Buffer, confirm?: () => void): Promise<void> {
  const draft = `${path}.${randomBytes(8).toString("hex")}.tmp`;
  const handle = await open(draft, "wx", 0o600);
  try {
    await handle
      .writeFile(content)
      .then(() => handle.sync())
      .finally(() => handle.close());
    await replaceContent(draft, path, confirm);
    await syncFolder(dirname(path)).catch(ignore);
  } finally {
    await rm(draft, { force: true });
  }
}
