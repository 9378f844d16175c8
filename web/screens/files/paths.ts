/** Paths as a machine reports them: absolute, and in its own system's form. */
import type { Machine } from "../../../daemon/features/machines/api.js";
import { shortId } from "../../fleet.js";
import { href } from "../../router.js";

function separatorOf(path: string): string {
  return path.startsWith("/") ? "/" : "\\";
}

export function childOf(folder: string, name: string): string {
  const separator = separatorOf(folder);
  return folder.endsWith(separator) ? folder + name : folder + separator + name;
}

/** Each folder from the root down, and then the path itself. */
export function stepsTo(path: string): { name: string; path: string }[] {
  const separator = separatorOf(path);
  const names = path.split(separator);
  return names.flatMap((name, index) => {
    if (index === 0) return { name: name || separator, path: name + separator };
    return name ? { name, path: names.slice(0, index + 1).join(separator) } : [];
  });
}

export function folderUrl(machine: Machine, path: string): string {
  return href(["files", shortId(machine)], { path });
}

export function fileUrl(machine: Machine, file: string): string {
  return href(["files", shortId(machine)], { file });
}
