/** `mesh ls MACHINE:PATH`. */
import { MeshError } from "../daemon/base/errors.js";
import { isSelector } from "../daemon/base/selector.js";
import { formatBytes } from "../daemon/base/text.js";
import type { DaemonClient } from "../daemon/client/client.js";
import type { FileEntry, Listing } from "../daemon/features/files/api.js";
import { parseLocations, type Location } from "./locations.js";
import { printTable, report, say } from "./output.js";

/** A table is held in memory until its columns are known. */
const MAX_ENTRIES = 1_000_000;
const TYPE_LETTERS = { file: "-", directory: "d", symlink: "l", other: "?" };

export async function listFolder(client: DaemonClient, typed: string): Promise<void> {
  const [{ machine, path }] = (await parseLocations(client, [typed])) as [Location];
  if (machine === "local" && !/[:/\\]|^\.\.?$/.test(typed)) {
    throw new MeshError("invalid_argument", `"${typed}" has no colon, so it names no folder on a machine.`, {
      suggestion: isSelector(typed)
        ? `For those machines, run: mesh status ${typed}`
        : `For that machine's home folder, run: mesh ls ${typed}:`,
    });
  }
  const listing = await allPages(client, machine, path).catch(async (error: unknown) => {
    // As with ls, the last name may be a file or a wildcard.
    const [, folder = "", name] = /^(.*[/\\])?([^/\\]+)$/s.exec(path) ?? [];
    if (!name || !MeshError.from(error).is("invalid_argument", "file_not_found")) throw error;
    const matching = await allPages(client, machine, folder || "~", name).catch(() => undefined);
    if (!matching?.entries.length) throw error;
    return matching;
  });
  report(listing, ({ path, entries }) => {
    if (entries.length === 0) say(`${path} is empty.`);
    else printTable(["MODE", "SIZE", "MODIFIED", "NAME"], entries.map(row));
  });
}

async function allPages(client: DaemonClient, machine: string, path: string, match?: string): Promise<Listing> {
  const entries: FileEntry[] = [];
  for (let after: string | undefined; ;) {
    const page = await client.call("GET /v1/files", { path, after, match }, { machine });
    entries.push(...page.entries);
    if (!page.nextAfter) return { ...page, entries };
    if (page.entries.length === 0 || entries.length > MAX_ENTRIES)
      throw new MeshError("too_large", `The listing of ${path} on ${machine} does not come to an end.`, {
        suggestion: "List a part of it, with a wildcard as the last name.",
      });
    after = page.nextAfter;
  }
}

function row({ name, type, size, mode, modifiedAt, target }: FileEntry): string[] {
  return [
    TYPE_LETTERS[type] + (mode === null ? "?????????" : rightsOf(parseInt(mode, 8))),
    size === null || type !== "file" ? "-" : formatBytes(size),
    modifiedAt === null ? "-" : localTime(new Date(modifiedAt)),
    type === "directory" ? `${name}/` : target === undefined ? name : `${name} -> ${target}`,
  ];
}

function rightsOf(mode: number): string {
  return [..."rwxrwxrwx"].map((letter, index) => (mode & (0o400 >> index) ? letter : "-")).join("");
}

function localTime(time: Date): string {
  const shifted = new Date(time.getTime() - time.getTimezoneOffset() * 60_000);
  return shifted.toJSON()?.slice(0, 16).replace("T", " ") ?? "-";
}
