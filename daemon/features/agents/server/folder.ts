/** Where helpers keep things in the state folder. */
import { MeshError, messageOf } from "../../../base/errors.js";
import type { Log } from "../../../base/log.js";
import type { Launcher } from "../../../platform/launcher.js";
import type { Paths } from "../../../platform/paths.js";
import { subfolder } from "../../../state/folder.js";

export const AgentFolder = {
  /** A folder for each, with its record and its events. */
  helpers: "agents/helpers",
  /** A note for each provider that may be running. */
  processes: "agents/processes",
  /** A home folder for each provider in nested mode, so that its sessions outlast the container. */
  homes: "agents/homes",
  /** Files that providers are given to read. */
  policies: "agents/policies",
  /** Where a provider stands for a mere handshake. */
  empty: "agents/empty",
} as const;

export interface AgentDependencies {
  home: string;
  log: Log;
  launcher: Launcher;
  paths: Paths;
}

export function makeFolder(home: string, name: string): string {
  try {
    return subfolder(home, name);
  } catch (error) {
    throw unavailable(error);
  }
}

export function unavailable(cause: unknown): MeshError {
  return new MeshError("data_dir_unavailable", `The folder for helpers' records cannot be used: ${messageOf(cause)}.`);
}
