/** Windows treats some names as aliases of others, and only in some calls, so a check could be bypassed with one. */
import { win32 } from "node:path";

const DEVICE = /^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)/i;

export function isDeviceName(name: string): boolean {
  return DEVICE.test(name);
}

/** `\\?\C:\x` and `\\?\UNC\server\share` as `C:\x` and `\\server\share`. */
export function withoutNamespace(path: string): string {
  return path.replace(/^[\\/]{2}[?.][\\/](?=[a-z]:[\\/])/i, "").replace(/^[\\/]{2}[?.][\\/]UNC[\\/]/i, "\\\\");
}

/** Why a normalised, absolute path may not mean the file that it spells. */
export function windowsPathProblem(path: string): string | undefined {
  if (/^\\\\[?.](\\|$)/.test(path)) return "names a device or a volume, not a drive or a share";
  const names = path.slice(win32.parse(path).root.length).split("\\");
  if (names.some((name) => /[. ]$/.test(name))) return "has a name that ends in a dot or a space, which Windows drops";
  if (names.some((name) => name.includes(":"))) return "has a colon in a name, which on Windows names a data stream";
  if (names.some((name) => /[<>"|?*]/.test(name))) return 'has one of < > " | ? * in a name, which Windows forbids';
  if (names.some(isDeviceName)) return "has a name that Windows keeps for a device";
  return undefined;
}
