import { existsSync, statfsSync } from "node:fs";
import { MeshError } from "../../base/errors.js";
import { STATE_FORMAT } from "../../state/folder.js";
import { loadSettings } from "../../state/settings.js";
import { TrustFile } from "../../state/trust-file.js";
import type { Check } from "./api.js";

const LOW_SPACE_BYTES = 20 * 1024 * 1024;

/** Whether a daemon could start from this folder. It changes nothing. */
export function checkStateFolder(home: string): Check {
  const name = "state folder";
  try {
    loadSettings(home, process.env);
    if (!existsSync(home)) return { name, status: "ok", detail: `${home} will be made at the first start.` };
    new TrustFile(home).read();
    const { bavail, bsize } = statfsSync(home);
    if (bavail * bsize >= LOW_SPACE_BYTES)
      return { name, status: "ok", detail: `${home} is sound, in format ${STATE_FORMAT}.` };
    return { name, status: "warn", detail: `The disk that holds ${home} is nearly full.`, cure: "Free some space." };
  } catch (error) {
    const { message, suggestion } = MeshError.from(error);
    return { name, status: "fail", detail: message, cure: suggestion };
  }
}
