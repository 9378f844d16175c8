/** A build's dependencies: sent from this machine's node_modules where they suit, and otherwise left to the target's npm. */
import { createHash } from "node:crypto";
import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { join, sep } from "node:path";
import { thisProgram } from "../../daemon/control.js";
import type { Dependencies } from "../installer/protocol.js";
import { readManifest, type Manifest } from "./build.js";

export interface Libraries {
  /** The name of their folder on the target. It differs whenever they do. */
  name: string;
  dependencies: Dependencies;
  /** Each package's folder here, by its name. Absent when the target must fetch them. */
  folders?: Map<string, string>;
}

/** `system` is the target's, in the form of `ownSystem`. */
export function librariesFor(wanted: Manifest, system: string): Libraries {
  const { root } = thisProgram();
  const own = rangesOf(readManifest(root));
  const isOwn = (name: string): boolean => own[name] === rangesOf(wanted)[name];
  const installed = findInstalled(root);
  const versionOf = (folder: string): string => readManifest(folder).version;
  // The versions that run here, where the build accepts them, rather than whatever is newest.
  const pinned = (ranges: Record<string, string>): Record<string, string> =>
    Object.fromEntries(
      Object.entries(ranges).map(([name, range]) => {
        const folder = isOwn(name) && installed?.get(name);
        return [name, folder ? versionOf(folder) : range];
      }),
    );
  const dependencies = {
    dependencies: pinned(wanted.dependencies),
    optionalDependencies: pinned(wanted.optionalDependencies),
  };
  const folders = system === ownSystem() && Object.keys(rangesOf(wanted)).every(isOwn) ? installed : undefined;
  const contents = folders ? [...folders].map(([name, folder]) => `${name}@${versionOf(folder)}`).sort() : dependencies;
  const digest = createHash("sha256")
    .update(JSON.stringify([system, contents]))
    .digest("hex");
  return { name: `libraries-${digest.slice(0, 12)}`, dependencies, folders };
}

/** What native code depends on: the system, the processor and on Linux the C library. */
export function ownSystem(): string {
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  const isMusl = process.platform === "linux" && header.glibcVersionRuntime === undefined;
  return `${process.platform}/${process.arch}${isMusl ? " (musl)" : ""}`;
}

function rangesOf({ dependencies, optionalDependencies }: Manifest): Record<string, string> {
  return { ...dependencies, ...optionalDependencies };
}

/** Every package that the one in `root` needs. Undefined if they would not fit in one flat node_modules. */
function findInstalled(root: string): Map<string, string> | undefined {
  const found = new Map<string, string>();
  const folders = new Set([root]);
  for (const folder of folders) {
    const manifest = readManifest(folder);
    for (const name of Object.keys({ ...rangesOf(manifest), ...manifest.peerDependencies })) {
      const place = locate(name, folder);
      if (!place || folders.has(place)) continue;
      folders.add(place);
      // One that is nested in another goes with that one.
      if ([...found.values()].some((outer) => place.startsWith(outer + sep))) continue;
      if (found.has(name)) return undefined;
      found.set(name, place);
    }
  }
  return found;
}

function locate(name: string, from: string): string | undefined {
  // The closing slash keeps a package such as `events` from being taken for Node's own.
  const places = createRequire(join(from, "package.json")).resolve.paths(`${name}/`) ?? [];
  const place = places.map((modules) => join(modules, name)).find((path) => existsSync(join(path, "package.json")));
  return place && realpathSync(place);
}
