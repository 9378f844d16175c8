import { existsSync } from "node:fs";
import { posix, win32 } from "node:path";
import { MeshError } from "../daemon/base/errors.js";
import type { DaemonClient } from "../daemon/client/client.js";

export interface Location {
  machine: string;
  path: string;
}

const DRIVE = /^[a-z]:/i;

/** What the words of a command line name. The fleet is asked only if one could be a drive or a one-letter machine. */
export async function parseLocations(client: DaemonClient, words: string[]): Promise<Location[]> {
  const machines = words.some((word) => DRIVE.test(word)) ? (await client.call("GET /v1/machines", {})).machines : [];
  return words.map((word) => {
    const machine = machines.find(
      ({ name }) => name.length === 1 && word.toLowerCase().startsWith(`${name.toLowerCase()}:`),
    );
    if (!machine) return parseLocation(word, process.cwd(), process.platform);
    if (process.platform !== "win32" || !existsSync(`${machine.name}:\\`))
      return { machine: machine.name, path: word.slice(2) || "~" };
    if (word[2] === "\\") return parseLocation(word, process.cwd(), process.platform);
    throw new MeshError("invalid_argument", `${word} could be on the drive or on the machine ${machine.name}.`, {
      suggestion: `For the drive, start with ${machine.name}:\\. For the machine, use its id: ${machine.id.slice(0, 12)}${word.slice(1)}`,
    });
  });
}

/** As in scp: `MACHINE:PATH`, unless a slash comes before the colon. A drive letter is part of a path. */
export function parseLocation(text: string, cwd: string, platform: NodeJS.Platform): Location {
  const isDrive = DRIVE.test(text) && (platform === "win32" || text[2] === "\\");
  const [, machine, path] = (isDrive ? null : /^([^:/\\]+):(.*)$/s.exec(text)) ?? [];
  if (machine !== undefined) return { machine, path: path || "~" };
  if (platform === "win32") return { machine: "local", path: onWindows(text, cwd) };
  // Joined by hand, since a closing slash or dot means something.
  return { machine: "local", path: posix.isAbsolute(text) || /^~[/\\]/.test(text) ? text : `${cwd}/${text}` };
}

/** `C:file` starts at that drive's current folder, and `\file` at the current drive's root. No shell there expands `~`. */
function onWindows(text: string, cwd: string): string {
  if (/^(~($|[/\\])|[a-z]:[/\\]|[/\\]{2})/i.test(text)) return text;
  const { root } = win32.parse(text);
  return `${win32.resolve(cwd, root).replace(/\\$/, "")}\\${text.slice(root.length) || (DRIVE.test(root) ? "." : "")}`;
}
