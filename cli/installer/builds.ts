/**
 * The builds in the state folder's app/. Each `mesh-VERSION-CHECKSUM` links to the `libraries-…` that holds its
 * dependencies. A folder gets its name only once it is whole on the disk, and never changes after that.
 */
import * as fs from "node:fs";
import { basename, delimiter, dirname, join } from "node:path";
import { errnoOf, MeshError, orUndefined } from "../../daemon/base/errors.js";
import { isOwnProcess } from "../../daemon/platform/processes.js";
import { runProgram } from "../../daemon/platform/run-program.js";
import { lockHolder } from "../../daemon/state/lock.js";
import { attempt } from "../../daemon/state/notes.js";
import { syncFolder } from "../../daemon/state/replace.js";
import { appFolder, currentRoot, type Program } from "../../daemon/state/stable-path.js";
import { flush } from "./flush.js";
import { checksumOf, type InstallRequest } from "./protocol.js";

const NPM_DEADLINE_MS = 10 * 60_000;
const NPM_INSTALL = ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--loglevel=error"];

/** Moves what was unpacked in `incoming` into place, beside the builds that are there. */
export async function placeBuild(home: string, incoming: string, request: InstallRequest): Promise<Program> {
  const { version, checksum, libraries } = request;
  const app = appFolder(home);
  const unpacked = join(incoming, "package");
  if (checksumOf(unpacked) !== checksum) {
    throw new MeshError("upgrade_failed", "The build arrived with another checksum than it was sent with.", {
      suggestion: "Nothing was changed. Check the disks of both machines, and try again.",
    });
  }
  if (!fs.existsSync(join(app, libraries))) {
    if (!fs.existsSync(join(incoming, "node_modules"))) await installWithNpm(incoming, request);
    fs.mkdirSync(join(incoming, libraries));
    fs.renameSync(join(incoming, "node_modules"), join(incoming, libraries, "node_modules"));
    await place(join(incoming, libraries), join(app, libraries));
  }
  const root = join(app, `mesh-${version}-${checksum.slice(0, 8)}${libraries.slice(-4)}`);
  if (!fs.existsSync(root)) {
    const modules = join(unpacked, "node_modules");
    // A packed file brings one library of its own, which would hide the rest.
    fs.rmSync(modules, { recursive: true, force: true });
    fs.symlinkSync(join("..", libraries, "node_modules"), modules);
    await place(unpacked, root);
  }
  if (!fs.existsSync(join(incoming, "node"))) return { node: process.execPath, root };
  const node = join(app, `node-${process.version}`);
  await place(join(incoming, "node"), node);
  return { node, root };
}

/** Otherwise a power cut could leave the stable path on files that are empty. */
async function place(from: string, to: string): Promise<void> {
  await flush(from);
  fs.renameSync(from, to);
  syncFolder(dirname(to));
}

/** Keeps `roots`, the current build, and what those need. A Node stays, since any of them may be running on it. */
export function removeUnused(home: string, roots: string[]): void {
  const app = appFolder(home);
  // Another process that holds the lock is an upgrade, whose build must stay.
  if ((lockHolder(app) ?? process.pid) !== process.pid) return;
  const kept = [...roots, currentRoot(home) ?? ""].flatMap((root) => [
    basename(root),
    orUndefined(() => basename(dirname(fs.readlinkSync(join(root, "node_modules"))))),
  ]);
  for (const name of orUndefined(() => fs.readdirSync(app)) ?? []) {
    const [, writer] = /^incoming-(\d+)/.exec(name) ?? [];
    const isUnused = writer ? !isOwnProcess(Number(writer)) : /^(mesh|libraries)-/.test(name) && !kept.includes(name);
    // It loses its name first, so that what a crash leaves of it is not taken for whole.
    const doomed = join(app, `incoming-${process.pid}-${name}`);
    if (isUnused && attempt(() => fs.renameSync(join(app, name), doomed)))
      attempt(() => fs.rmSync(doomed, { recursive: true }));
  }
}

async function installWithNpm(folder: string, { dependencies }: InstallRequest): Promise<void> {
  fs.writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, ...dependencies }));
  const env = { ...process.env, PATH: [dirname(process.execPath), process.env.PATH].join(delimiter) };
  const why = "The sender's libraries do not suit this machine or this package";
  const result = await runProgram("npm", NPM_INSTALL, NPM_DEADLINE_MS, { cwd: folder, env }).catch((error: unknown) => {
    throw new MeshError("upgrade_failed", `${why}, and npm could not be run there (${errnoOf(error)}).`, {
      suggestion: "Nothing was changed. Install npm there, and try again.",
    });
  });
  if (result?.code === 0) return;
  const said = result?.stderr.trim().split("\n").slice(0, 3).join("; ") ?? "it did not finish";
  throw new MeshError("upgrade_failed", `${why}, and npm failed to fetch them: ${said}`, {
    suggestion: "Nothing was changed. Check that npm can reach its registry from there, and try again.",
  });
}
