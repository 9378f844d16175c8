/** Words for a guest that is confined to a folder or a port. */
import { InvalidArgumentError } from "commander";
import type { Capability } from "../daemon/base/capabilities.js";
import type { Guest } from "../daemon/features/machines/api.js";

export type Bounds = Pick<Guest, "folder" | "readOnly" | "port">;

export function parseOnePort(text: string, earlier: number | undefined): number {
  if (earlier !== undefined) throw new InvalidArgumentError("A code gives one port.");
  if (!/^\d{1,5}$/.test(text) || Number(text) < 1 || Number(text) > 65_535)
    throw new InvalidArgumentError("Give a number from 1 to 65535.");
  return Number(text);
}

/** Follows a list of capabilities. It is empty for a guest that is not confined. */
export function boundsNote({ folder, readOnly, port }: Bounds): string {
  const parts = [folder && `${folder}${readOnly ? ", read-only" : ""}`, port && `port ${port}`].filter(Boolean);
  return parts.length > 0 ? ` (only ${parts.join("; ")})` : "";
}

export function boundsWarnings({ folder, readOnly, port }: Bounds): (string | false)[] {
  return [
    folder !== undefined &&
      !readOnly &&
      "They get no shell. Check what they wrote before you run it: git and make run files there.",
    folder !== undefined &&
      process.platform !== "linux" &&
      "On this system, a program of yours that swaps a link into that folder during a request could lead them out.",
    port !== undefined && `They can do whatever the server on port ${port} lets a local client do.`,
  ];
}

/** A command that a guest with these rights may run on `machine`. */
export function firstCommand(machine: string, capabilities: readonly Capability[], { port }: Bounds): string {
  const commands: Partial<Record<Capability, string>> = {
    exec: `mesh exec ${machine} hostname`,
    terminal: `mesh shell ${machine}`,
    "files.read": `mesh ls ${machine}:`,
    forward: `mesh forward ${machine} ${port ?? "PORT"}`,
    jobs: `mesh job ls ${machine}`,
    "files.write": `mesh cp FILE ${machine}:`,
    screen: `mesh screenshot ${machine}`,
  };
  const [, command] = Object.entries(commands).find(([needed]) => capabilities.includes(needed as Capability)) ?? [];
  return command ?? `mesh status ${machine}`;
}
