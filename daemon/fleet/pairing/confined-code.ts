/** Turns the folder and the port that an owner asks a code to give into its stored terms. */
import { stat } from "node:fs/promises";
import type { Capability } from "../../base/capabilities.js";
import { MeshError } from "../../base/errors.js";
import { canConfineWrites, isInside } from "../../platform/confinement.js";
import { fileError } from "../../platform/file-errors.js";
import type { Paths } from "../../platform/paths.js";
import { onPath } from "../../platform/real-path.js";
import type { Confinement } from "../../state/trust-file.js";
import { conflictOf, requireCompatible, type Bounds } from "../membership/confinement.js";

const BOUNDED: Capability[] = ["files.read", "files.write", "forward"];

/** Undefined for a code that has no bounds. */
export async function confinementFor(
  request: Bounds & { allow?: Capability[] },
  paths: Paths,
): Promise<Confinement | undefined> {
  const { port, allow } = request;
  if (request.folder === undefined && request.readOnly) {
    throw new MeshError("invalid_argument", "Read-only applies to a shared folder, and none was given.", {
      suggestion: "Name the folder too: mesh code --folder DIR --read-only",
    });
  }
  if (request.folder === undefined && port === undefined) return undefined;
  const folder = request.folder === undefined ? undefined : await realFolder(request.folder, paths);
  const asked = { folder, readOnly: request.readOnly, port };
  const capabilities = allow ? [...new Set(allow)] : BOUNDED.filter((name) => !conflictOf(name, asked));
  requireCompatible(capabilities, asked);
  if (folder === undefined) return { capabilities, port };
  const readOnly = !capabilities.includes("files.write");
  if (!readOnly) await requireSafeToWrite(folder, paths);
  return { capabilities, folder, readOnly, port };
}

async function realFolder(typed: string, paths: Paths): Promise<string> {
  const path = await paths.resolve(typed);
  const stats = await onPath(path, (real) => stat(real)).catch((error: unknown) => {
    throw fileError(error, path);
  });
  if (stats.isDirectory()) return path;
  throw new MeshError("invalid_argument", `${path} is not a folder.`, {
    suggestion: "Share the folder that it is in.",
  });
}

async function requireSafeToWrite(folder: string, paths: Paths): Promise<void> {
  if (!canConfineWrites()) {
    const message = "Only on Linux can mesh keep a guest that writes inside a folder: here it could swap a link in.";
    throw new MeshError("unsupported_platform", message, { suggestion: "Share the folder with --read-only." });
  }
  const stats = await onPath(folder, (real) => stat(real, { bigint: true }));
  const holdsHome = isInside(folder, await paths.resolve("~"));
  if (!holdsHome && !paths.leadsToStateFolder(stats)) return;
  const what = holdsHome ? "your home folder, with the files that your shell runs" : "mesh's state folder";
  throw new MeshError("invalid_argument", `${folder} holds ${what}, so writing there amounts to a shell.`, {
    suggestion: "Share a folder inside it, or add --read-only.",
  });
}
