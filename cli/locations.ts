import { isAbsolute, sep } from "node:path";

export interface Location {
  machine: string;
  path: string;
}

/** As in scp: `MACHINE:PATH`, unless a slash comes before the colon. A drive letter is part of a path. */
export function parseLocation(text: string, cwd: string, platform: NodeJS.Platform): Location {
  const isDrive = platform === "win32" ? /^[a-z]:/i.test(text) : /^[a-z]:\\/i.test(text);
  const [, machine, path] = (isDrive ? null : /^([^:/\\]+):(.*)$/s.exec(text)) ?? [];
  if (machine !== undefined) return { machine, path: path || "~" };
  // Joined by hand, since a closing slash or dot means something.
  return { machine: "local", path: isAbsolute(text) || /^~[/\\]/.test(text) ? text : cwd + sep + text };
}
