/** What the machine's owner allows helpers. */
import { realpath, stat } from "node:fs/promises";
import { isAbsolute, relative, resolve, sep } from "node:path";
import { within } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { KeyedMutex } from "../../../base/keyed-mutex.js";
import { isInContainer } from "../../../platform/container.js";
import { onDisk, type DiskUser } from "../../../platform/disk.js";
import { readAgentSettings, writeAgentSettings, type AgentSettings } from "../../../state/agent-settings.js";
import type { HelperSummary } from "../api.js";
import type { AgentSettingsView, ChangeAgentSettings } from "../settings-api.js";
import type { AgentDependencies } from "./folder.js";
import { listProviders } from "./providers.js";

/** An allowed folder on a dead mount must not hold up work in the others. */
const ALLOWED_FOLDER_MS = 2000;

/** So that two changes cannot undo each other. */
const settingsMutex = new KeyedMutex();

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

  constructor(private readonly deps: AgentDependencies) {}

  settings(): AgentSettings {
    return readAgentSettings(this.deps.home);
  }

  /** Returns the workspace's real path, if a helper may work there in that mode. */
  async require({ workspace, mode }: Place, caller?: DiskUser, settings = this.settings()): Promise<string> {
    const real = await this.#resolve(workspace, caller);
    const outermost = await this.#outermost(settings.workspaces, caller);
    // One answer for all that lies outside, so that it tells nothing of what is there.
    if (real === undefined || !outermost.some((allowed) => isInside(real, allowed))) {
      const allowed = settings.workspaces.join(", ") || "none yet";
      const problem = `is not inside a folder that the machine's owner has allowed (${allowed}), or is mesh's own`;
      throw new MeshError("workspace_denied", `${workspace} ${problem}.`);
    }
    if ((await kindOf(real, caller)) !== "folder") {
      throw new MeshError("workspace_denied", `${workspace} is not a folder on that machine.`, {
        suggestion: "Make the folder first, or choose another.",
      });
    }
    if (mode === "nested" && isInside(await realpath(this.deps.home), real)) {
      const message = `${workspace} holds mesh's state folder, which a container must not get.`;
      throw new MeshError("workspace_denied", message, { suggestion: "Choose a folder further in." });
    }
    const refusal = mode === "host" ? hostRefusal(settings.host, this.inContainer) : undefined;
    if (refusal) throw refusal;
    return real;
  }

  /** For just before a start: since the first check, another helper may have put a link in the folder's place. */
  async requireUnmoved(place: Place): Promise<void> {
    if ((await this.require(place)) === place.workspace) return;
    throw new MeshError("workspace_denied", `${place.workspace} has just been replaced by a link.`, {
      suggestion: "See what changed it, and try again.",
    });
  }

  permits(place: Place): Promise<boolean> {
    return this.require(place).then(
      () => true,
      () => false,
    );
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

  async change({ allow, disallow, ...rest }: ChangeAgentSettings): Promise<void> {
    const dropped = disallow === undefined ? [] : await this.#namesOfAllowed(disallow);
    const added = allow === undefined ? undefined : await this.#allowable(allow);
    await settingsMutex.run(this.deps.home, () => this.#store(dropped, added, rest));
  }

  async #store(
    dropped: string[],
    added: string | undefined,
    { host, image, providers = {} }: ChangeAgentSettings,
  ): Promise<void> {
    const settings = this.settings();
    const changes: [string[], unknown][] = [];
    const set = (keys: string[], before: unknown, after: unknown): void => {
      if (after !== undefined && (after ?? undefined) !== before) changes.push([keys, after ?? undefined]);
    };
    let { workspaces } = settings;
    if (dropped.length > 0) workspaces = workspaces.filter((allowed) => !dropped.includes(allowed));
    if (added !== undefined && !workspaces.includes(added)) workspaces = [...workspaces, added];
    set(["workspaces"], settings.workspaces, workspaces);
    set(["host"], settings.host, host);
    set(["image"], settings.image, image);
    for (const [name, command] of Object.entries(providers)) {
      const before = Object.hasOwn(settings.providers, name) ? settings.providers[name] : undefined;
      if (!command && !before) throw new MeshError("invalid_argument", `No provider ${name} has been added here.`);
      // What was vouched for was the old command.
      set(["providers", name], before, command && { ...command, env: before?.env });
    }
    if (changes.length > 0) await writeAgentSettings(this.deps.home, changes);
  }

  /** A helper could put a link in the place of an allowed folder that lies within another, so such a one adds nothing. */
  async #outermost(workspaces: string[], caller: DiskUser | undefined): Promise<(string | undefined)[]> {
    const folders = await Promise.all(
      workspaces.map(async (path) => ({
        named: resolve(this.deps.launcher.absolutePath(path)),
        real: await this.#resolveSoon(path, caller),
      })),
    );
    const isInner = (named: string): boolean =>
      folders.some(
        (other) =>
          other.named !== named && [other.named, other.real].some((path) => path !== named && isInside(named, path)),
      );
    return folders.filter(({ named }) => !isInner(named)).map(({ real }) => real);
  }

  async #allowable(folder: string): Promise<string> {
    const real = await this.#resolve(folder);
    const kind = real === undefined ? undefined : await kindOf(real);
    if (real !== undefined && kind === "folder") return real;
    const problem =
      real === undefined
        ? "is inside mesh's state folder, or cannot be followed"
        : kind === "other"
          ? "is not a folder"
          : "does not exist";
    throw new MeshError("workspace_denied", `${folder} ${problem}.`, {
      suggestion: "Give the folder that holds your projects.",
    });
  }

  /** The entries in the settings that stand for `folder`. */
  async #namesOfAllowed(folder: string): Promise<string[]> {
    const { workspaces } = this.settings();
    const [real = folder, ...reals] = await Promise.all([folder, ...workspaces].map((path) => this.#resolveSoon(path)));
    const names = workspaces.filter((allowed, index) => allowed === folder || reals[index] === real);
    if (names.length > 0) return names;
    throw new MeshError("invalid_argument", `${folder} is not one of the allowed folders.`, {
      suggestion: "See them with: mesh agent settings",
    });
  }

  /** Undefined for a path in the state folder, or one that cannot be followed. */
  #resolve(path: string, caller?: DiskUser): Promise<string | undefined> {
    return this.deps.paths.resolve(path, { caller }).catch((error: unknown) => {
      if (MeshError.from(error).is("io_failed")) throw error;
      return undefined;
    });
  }

  #resolveSoon(path: string, caller?: DiskUser): Promise<string | undefined> {
    return within(ALLOWED_FOLDER_MS, this.#resolve(path, caller)).catch(() => undefined);
  }
}

function isInside(path: string, folder: string | undefined): boolean {
  if (folder === undefined) return false;
  const way = relative(folder, path);
  return way !== ".." && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

async function kindOf(path: string, caller?: DiskUser): Promise<"folder" | "other" | "missing"> {
  const stats = await onDisk(path, () => stat(path).catch(() => undefined), { caller });
  if (!stats) return "missing";
  return stats.isDirectory() ? "folder" : "other";
}
