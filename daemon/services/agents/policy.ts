/** What the machine's owner allows helpers. */
import { existsSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, relative, sep } from "node:path";
import { MeshError } from "../../api/errors.js";
import type { AgentSettingsView, ChangeAgentSettings } from "../../api/routes/agent-settings.js";
import type { HelperSummary } from "../../api/routes/agents.js";
import { isInContainer } from "../../platform/container.js";
import { readAgentSettings, writeAgentSettings, type AgentSettings } from "../../state/agent-settings.js";
import { attempt } from "../../state/notes.js";
import type { Surroundings } from "./folder.js";
import { listProviders } from "./providers.js";

export type Place = Pick<HelperSummary, "workspace" | "mode">;

export function hostRefusal(consent: boolean | undefined, inContainer: boolean): MeshError | undefined {
  if (consent ?? inContainer) return undefined;
  const why = consent === false ? "has turned that off" : "has not consented to that";
  return new MeshError(
    "host_not_isolated",
    `In host mode a helper has the user's whole account, and the machine's owner ${why}.`,
  );
}

export class Policy {
  readonly inContainer = isInContainer();

  constructor(private readonly surroundings: Surroundings) {}

  settings(): AgentSettings {
    return readAgentSettings(this.surroundings.home);
  }

  /** Returns the workspace's real path, if a helper may work there in that mode. */
  require({ workspace, mode }: Place, settings = this.settings()): string {
    const real = this.#resolve(workspace);
    // One answer for all that lies outside, so that it tells nothing of what is there.
    if (real === undefined || !this.#outermost(settings.workspaces).some((allowed) => isInside(real, allowed))) {
      const allowed = settings.workspaces.join(", ") || "none yet";
      throw new MeshError(
        "workspace_denied",
        `${workspace} is not inside a folder that the machine's owner has allowed (${allowed}), or is mesh's own.`,
      );
    }
    if (!isFolder(real)) {
      throw new MeshError("workspace_denied", `${workspace} is not a folder on that machine.`, {
        suggestion: "Make the folder first, or choose another.",
      });
    }
    if (mode === "nested" && isInside(realpathSync.native(this.surroundings.home), real)) {
      throw new MeshError(
        "workspace_denied",
        `${workspace} holds mesh's state folder, which a container must not get.`,
        {
          suggestion: "Choose a folder further in.",
        },
      );
    }
    const refusal = mode === "host" ? hostRefusal(settings.host, this.inContainer) : undefined;
    if (refusal) throw refusal;
    return real;
  }

  /** For just before a start: since the first check, another helper may have put a link in the folder's place. */
  requireUnmoved(place: Place): void {
    if (this.require(place) === place.workspace) return;
    throw new MeshError("workspace_denied", `${place.workspace} has just been replaced by a link.`, {
      suggestion: "See what changed it, and try again.",
    });
  }

  permits(place: Place): boolean {
    return attempt(() => this.require(place));
  }

  describe(): Omit<AgentSettingsView, "stopped"> {
    const settings = this.settings();
    return {
      workspaces: settings.workspaces,
      host: settings.host ?? null,
      inContainer: this.inContainer,
      image: settings.image ?? null,
      providers: listProviders(settings).map(({ name, command, args }) => ({ name, command, args })),
    };
  }

  change({ allow, disallow, host, image, providers = {} }: ChangeAgentSettings): void {
    const settings = this.settings();
    const changes: [string[], unknown][] = [];
    const set = (keys: string[], before: unknown, after: unknown): void => {
      if (after !== undefined && (after ?? undefined) !== before) changes.push([keys, after ?? undefined]);
    };
    let { workspaces } = settings;
    if (disallow !== undefined) workspaces = this.#without(workspaces, disallow);
    if (allow !== undefined) workspaces = this.#with(workspaces, allow);
    set(["workspaces"], settings.workspaces, workspaces);
    set(["host"], settings.host, host);
    set(["image"], settings.image, image);
    for (const [name, command] of Object.entries(providers)) {
      const before = Object.hasOwn(settings.providers, name) ? settings.providers[name] : undefined;
      if (!command && !before) throw new MeshError("invalid_argument", `No provider ${name} has been added here.`);
      // What was vouched for was the old command.
      set(["providers", name], before, command && { ...command, env: before?.env });
    }
    if (changes.length > 0) writeAgentSettings(this.surroundings.home, changes);
  }

  /** A helper could put a link in the place of an allowed folder that lies within another, so such a one adds nothing. */
  #outermost(workspaces: string[]): (string | undefined)[] {
    const folders = workspaces.map((path) => ({
      named: this.surroundings.launcher.resolvePath(path),
      real: this.#resolve(path),
    }));
    const isInner = (named: string): boolean =>
      folders.some(
        (other) =>
          other.named !== named && [other.named, other.real].some((path) => path !== named && isInside(named, path)),
      );
    return folders.filter(({ named }) => !isInner(named)).map(({ real }) => real);
  }

  #with(workspaces: string[], folder: string): string[] {
    const real = this.#resolve(folder);
    if (real === undefined || !isFolder(real)) {
      const problem =
        real === undefined
          ? "is inside mesh's state folder, or cannot be followed"
          : existsSync(real)
            ? "is not a folder"
            : "does not exist";
      throw new MeshError("workspace_denied", `${folder} ${problem}.`, {
        suggestion: "Give the folder that holds your projects.",
      });
    }
    return workspaces.includes(real) ? workspaces : [...workspaces, real];
  }

  #without(workspaces: string[], folder: string): string[] {
    const real = this.#resolve(folder) ?? folder;
    const kept = workspaces.filter((allowed) => allowed !== folder && this.#resolve(allowed) !== real);
    if (kept.length < workspaces.length) return kept;
    throw new MeshError("invalid_argument", `${folder} is not one of the allowed folders.`, {
      suggestion: "See them with: mesh agent settings",
    });
  }

  /** Undefined for a path in the state folder, or one that cannot be followed. */
  #resolve(path: string): string | undefined {
    try {
      return this.surroundings.paths.resolve(path);
    } catch {
      return undefined;
    }
  }
}

function isInside(path: string, folder: string | undefined): boolean {
  if (folder === undefined) return false;
  const way = relative(folder, path);
  return way !== ".." && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}
